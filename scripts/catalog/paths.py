"""Walks botocore's shapes by the paths of src/catalog/path.rs."""

from collections.abc import Iterator

from overlay import OverlayError
from sources import Json


def children(shape: Json) -> dict[str, Json]:
    """The uses of other shapes in `shape`, by the step that reaches each."""
    inner = shape.get("member") or shape.get("value")
    return {"*": inner} if inner else shape.get("members", {})


def require(model: Json, operation: str, side: str, path: str) -> None:
    """Fails unless the operation's input or output has this path."""
    use = model["operations"].get(operation, {}).get(side)
    for step in path.split("."):
        shape = model["shapes"][use["shape"]] if use else {}
        use = children(shape).get("*" if "value" in shape or step.isdigit() else step)
    if not use:
        raise OverlayError(f"the {side} of {operation} has no `{path}`")


def walk(model: Json, name: str, depth: int) -> Iterator[tuple[str, Json]]:
    """Every path of at most `depth` steps below a shape, with the shape it leads to."""
    for step, use in children(model["shapes"][name]).items():
        yield step, model["shapes"][use["shape"]]
        if depth > 1:
            yield from ((f"{step}.{path}", shape) for path, shape in walk(model, use["shape"], depth - 1))


def reachable(model: Json, side: str) -> set[str]:
    """The shapes that some operation's input or output can hold."""
    found: set[str] = set()
    todo = [operation[side]["shape"] for operation in model["operations"].values() if side in operation]
    while todo:
        if (name := todo.pop()) not in found:
            found.add(name)
            todo += [use["shape"] for use in children(model["shapes"][name]).values()]
    return found


def holders(model: Json, traits: set[str]) -> set[str]:
    """The shapes that can hold, at any depth, a member with one of `traits`."""
    found: set[str] = set()
    while more := {
        name
        for name, shape in model["shapes"].items()
        if name not in found and any(traits & use.keys() or use["shape"] in found for use in children(shape).values())
    }:
        found |= more
    return found

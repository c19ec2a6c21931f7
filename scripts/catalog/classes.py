"""Decides what each operation of a model can do."""

import paths
import sources
from overlay import CLASSES, CONVENTIONS, EXPOSURE, convention, require_known
from services import signing_name
from shapes import present
from sources import Json

READS = {"read", "read-data", "read-secret"}
READ_NAME = convention(CONVENTIONS["operations"]["read"])
HARMLESS_NAME = convention(CONVENTIONS["operations"]["harmless_to_repeat"])
CHANGE_NAMES = {name: convention(pattern) for name, pattern in CONVENTIONS["operations"]["changes"].items()}
ADDS = [add | {"path": convention(add["path"])} for add in CONVENTIONS["adds"]]
# Deep enough for `SpotFleetRequestConfig.LaunchSpecifications.*.UserData`.
ADDS_DEPTH = 4
SCREENED = {"screening", "base64", "md5Of"}


def review(service: str, model: Json, overlay: Json) -> None:
    """Sets each operation's `review`. The members must have been marked."""
    _check(model, overlay)
    exposure = {class_: services.get(service, []) for class_, services in EXPOSURE.items()}
    _check(model, {"classes": exposure})
    labels = sources.access_levels(overlay.get("iam_prefix", signing_name(model)))
    unreviewed = paths.holders(model, {"unreviewed"})
    screened = paths.holders(model, SCREENED)
    for name, operation in model["operations"].items():
        output = operation.get("output", {}).get("shape")
        classes = {class_ for class_, names in overlay.get("classes", {}).items() if name in names}
        classes = classes or _by_convention(name, operation, labels.get(name.lower()), overlay)
        classes |= {class_ for class_, names in exposure.items() if name in names}
        classes -= {"read"} if name in exposure["read-data"] else set()
        reads = classes <= READS
        if reads and (output in unreviewed or _streams_events(model, output)):
            classes.add("read-secret")
        adds = [add for add in overlay.get("adds", []) if name in add["operations"]]
        adds += [] if reads else _adds_by_convention(model, operation)
        harmless = reads and all(add["class"] in READS for add in adds)
        operation["review"] = present(
            {
                "classes": sorted(classes, key=CLASSES.index),
                "adds": [_without(add, "operations") for add in adds if add["class"] not in classes],
                "harmless_to_repeat": harmless
                or bool(HARMLESS_NAME.search(name))
                or name in overlay.get("harmless_to_repeat", []),
                "screened": output in screened and sorted(_screened_names(model, output, screened)),
                "round_trips": [
                    _without(trip, "operation") for trip in overlay.get("round_trips", []) if trip["operation"] == name
                ],
            }
        )


def _by_convention(name: str, operation: Json, label: str | None, overlay: Json) -> set[str]:
    # Where IAM has no action of this name, the model's own `readonly` trait is AWS's label.
    labelled_read = label in ("Read", "List") if label else operation.get("readonly")
    if labelled_read and READ_NAME.search(name):
        return {"read"}
    classes = {class_ for class_, pattern in CHANGE_NAMES.items() if pattern.search(name)}
    if label and "Permissions" in label:
        classes.add("permissions")
    if "every_change" in overlay and not (label and "Tagging" in label):
        classes.add(overlay["every_change"])
    return classes or {"write"}


def _streams_events(model: Json, output: str | None) -> bool:
    """Events are passed on unscreened, so a read that streams them may deliver a secret."""
    return output is not None and any(shape.get("eventstream") for _, shape in paths.walk(model, output, 1))


def _screened_names(model: Json, output: str, holders: set[str]) -> set[str]:
    """An answer holds a screened member only if its body has one of these texts. An empty one is in any body."""
    names, seen, todo = set(), set(), [(output, "")]
    while todo:
        owner, outer = todo.pop()
        shape = model["shapes"][owner]
        for step, use in paths.children(shape).items():
            # Protocols differ in whether a name starts with a capital, and in whether they use `locationName`.
            name = outer if step == "*" else step[1:]
            name = name if use.get("locationName", step).endswith(name) or step == "*" else ""
            if "location" in use or shape.get("payload") == step:
                name = ""
            if SCREENED & use.keys():
                names.add(name)
            if use["shape"] in holders and (use["shape"], name) not in seen:
                seen.add((use["shape"], name))
                todo.append((use["shape"], name))
    return names


def _adds_by_convention(model: Json, operation: Json) -> list[Json]:
    found = paths.walk(model, operation["input"]["shape"], ADDS_DEPTH) if "input" in operation else ()
    return [add | {"path": path} for path, _ in found for add in ADDS if add["path"].search(path)]


def _without(table: Json, key: str) -> Json:
    return {name: value for name, value in table.items() if name != key}


def _check(model: Json, overlay: Json) -> None:
    for names in (overlay.get("harmless_to_repeat", []), *overlay.get("classes", {}).values()):
        require_known("operation", names, model["operations"])
    require_known("class", [overlay.get("every_change", "write")], CLASSES)
    if prefix := overlay.get("iam_prefix"):
        require_known("IAM prefix", [prefix], (path.stem for path in sources.ACTIONS.iterdir()))
    for add in overlay.get("adds", []):
        require_known("class", [add["class"]], CLASSES)
        for name in add["operations"]:
            paths.require(model, name, "input", add["path"])
    for trip in overlay.get("round_trips", []):
        paths.require(model, trip["operation"], "input", trip["path"])
        paths.require(model, trip["read"], "output", trip["found_at"])
        for argument, path in trip["arguments"].items():
            paths.require(model, trip["read"], "input", argument)
            paths.require(model, trip["operation"], "input", path)

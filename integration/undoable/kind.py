"""What each kind of resource gives the tests."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from botocore.exceptions import ClientError

from harness.resources import Direct

# By the smallest piece that an undo puts back or leaves alone.
State = dict[str, Any]
WHOLE, PART, NONE = "whole", "part", "none"


@dataclass(frozen=True)
class Change:
    """`says` is what its card must say of a resource that is as it was made."""

    operation: str
    params: dict[str, Any]
    says: str = WHOLE
    # The pieces of state that an undo leaves otherwise, and how.
    leaves: State = field(default_factory=dict)
    # Left out of random sequences.
    is_alone: bool = False


class Kind:
    service = ""
    emulator = "ministack"

    def __init__(self, direct: Direct, name: str) -> None:
        """`name` is that of the resource that is there beforehand, and `new` that of one which the agent may make."""
        self.direct, self.aws, self.name, self.new = direct, direct(self.service), name, f"{name}n"
        # An old value that must not be found in anything that the gateway writes.
        self.secret = f"old-{name[::-1]}"
        self.make()

    def make(self) -> None:
        raise NotImplementedError

    def read(self, name: str) -> State:
        raise NotImplementedError

    def changes(self, name: str, n: int) -> list[Change]:
        """With values that differ for each `n`, which is from 1 to 9."""
        raise NotImplementedError

    def intrusions(self, name: str) -> list[Change]:
        """A third party's, with values of its own. The first adds something that a new resource lacks."""
        return []

    def creates(self) -> list[Change]:
        """What makes `new`, for a kind that the agent can make."""
        return []

    def state(self) -> State:
        new = {f"new {key}": value for key, value in (unless_missing(self.read, name=self.new) or {}).items()}
        return (unless_missing(self.read, name=self.name) or {}) | new


def change(operation: str, says: str = WHOLE, /, **params: Any) -> Change:
    return Change(operation, params, says, is_alone=says == NONE)


def alone(operation: str, says: str, leaves: State | None = None, /, **params: Any) -> Change:
    return Change(operation, params, says, leaves or {}, is_alone=True)


def unless_missing(read: Callable[..., Any], **params: Any) -> Any:
    try:
        return read(**params)
    except ClientError as error:
        if not any(words in error.response["Error"]["Code"] for words in ("NoSuch", "NotFound", "Exist", "404")):
            raise
        return None


def keyed(label: str, items: Iterable[Any], *keys: str) -> State:
    return {" ".join([label, *(str(item.get(key)) for key in keys)]): item for item in items}


def pick(item: dict[str, Any], names: str) -> State:
    """Those of its members that are not empty."""
    return {name: item[name] for name in names.split() if item.get(name) not in (None, "", [], {})}


def tags(**pairs: str) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in pairs.items()]


def policy(action: str, n: int | str, **more: Any) -> str:
    statement = {"Sid": f"S{n}", "Effect": "Allow", "Action": action, **more}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})

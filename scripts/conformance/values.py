"""Makes up parameters for a botocore shape, and says what the gateway should read them as."""

import base64
import math
from datetime import UTC, datetime
from random import Random
from typing import Any

from botocore.model import Shape
from botocore.utils import parse_to_aware_datetime

WORDS = ["a", "Zz9", "two words", "a+b", "50%", "%2F", "x/y", "k=v&w", "<a>", 'say "so"', "it's", "a,b", "a;b", "#?:@"]
NOT_FOR_HEADERS = ["é", "日本", "🙂", "\\n"]
NOT_FOR_PATHS = ["line\nbreak", "\ttab", " edge "]
# S3 Control's CreateBucket needs it, though the model does not say so.
ALWAYS = ["OutpostId"]
MOST_VALUES = 120
MOST_DEPTH = 12


class Maker:
    """`fixed` gives values by member name, where botocore checks them. None leaves an optional member out."""

    def __init__(self, seed: str, fixed: dict[str, Any], *, optional: bool, forms: bool) -> None:
        self._random = Random(seed)
        self._fixed = fixed
        self._left = MOST_VALUES if optional else 0
        # A form cannot say "an empty structure".
        self._forms = forms

    def structure(self, shape: Shape, depth: int = 0) -> dict[str, Any]:
        names = [name for name, member in shape.members.items() if not member.serialization.get("eventstream")]
        if shape.metadata.get("union"):
            names = self._random.sample(names, min(1, len(names)))
        else:
            needed = [*shape.required_members, shape.serialization.get("payload"), *ALWAYS]
            chosen = [name for name in names if name in needed or self._wants_optional(depth)]
            names = chosen or names[: int(self._forms and depth > 0)]
        values = {name: self._member(name, shape.members[name], depth) for name in names}
        return {name: value for name, value in values.items() if value is not None}

    def _wants_optional(self, depth: int) -> bool:
        return self._left > 0 and self._random.random() < 0.9 / (1 + depth / 3)

    def _member(self, name: str, shape: Shape, depth: int) -> Any:
        if depth == 0 and name in self._fixed:
            return self._fixed[name]
        if shape.serialization.get("hostLabel"):
            return "label"
        return self._value(shape, shape.serialization.get("location"), depth + 1)

    def _value(self, shape: Shape, location: str | None, depth: int) -> Any:
        self._left -= 1
        if depth > MOST_DEPTH:
            return None
        if shape.type_name == "structure":
            if shape.is_document_type:
                return {"text": self._text(None), "list": [1, 2.5, None, {"deep": True}]}
            return self.structure(shape, depth) or (None if self._forms else {})
        if shape.type_name not in ("list", "map"):
            return self._scalar(shape, location)
        item = shape.member if shape.type_name == "list" else shape.value
        # Eleven items tell numeric order from alphabetical.
        count = self._random.choice([1, 2, 11 if item.type_name == "string" else 1]) if self._left > 0 else 1
        items = [value for _ in range(count) if (value := self._value(item, location, depth + 1)) is not None]
        if shape.type_name == "list":
            return items or None
        return {f"k{n}" + ("" if location else self._text(None)): value for n, value in enumerate(items)} or None

    def _scalar(self, shape: Shape, location: str | None) -> Any:
        random = self._random
        match shape.type_name:
            case "boolean":
                return random.random() < 0.5
            case "integer" | "long":
                return random.choice([0, 7, -1, 2**31 - 1])
            case "float" | "double":
                return random.randint(-9999, 9999) / 8
            case "timestamp":
                return datetime.fromtimestamp(random.randint(0, 2**32), UTC)
            case "blob":
                return random.randbytes(random.randint(1, 9))
        if shape.serialization.get("jsonvalue") and location == "header":
            return {"json": 1}
        return random.choice(shape.enum) if shape.enum else self._text(location)

    def _text(self, location: str | None) -> str:
        words = WORDS if location in ("header", "headers") else WORDS + NOT_FOR_HEADERS
        return "".join(self._random.sample(words if location else words + NOT_FOR_PATHS, 2))


def canonical(shape: Shape, value: Any) -> Any:
    """`value` as `Params` of src/wire/call.rs holds it."""
    if value is None:
        return None
    match shape.type_name:
        case "structure" if not shape.is_document_type:
            members = {name: item for name, item in value.items() if item is not None and name in shape.members}
            return {name: canonical(shape.members[name], item) for name, item in members.items()}
        case "list":
            return [canonical(shape.member, item) for item in value]
        case "map":
            return {key: canonical(shape.value, item) for key, item in value.items()}
        case "blob":
            data = value.getvalue() if hasattr(value, "getvalue") else value
            return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()
        case "timestamp":
            time = datetime.fromtimestamp(value, UTC) if isinstance(value, float) else parse_to_aware_datetime(value)
            return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f").rstrip("0").rstrip(".") + "Z"
        case "float" | "double":
            return float(value) if math.isfinite(float(value)) else value
        case "string" if value == {"json": 1}:
            return '{"json":1}'
    return value

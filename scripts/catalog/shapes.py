"""Turns botocore's named shapes into the numbered shapes of src/catalog/model.rs."""

import json

from sources import Json

SCALARS = {
    "string": "string",
    "character": "string",
    "boolean": "boolean",
    "byte": "integer",
    "short": "integer",
    "integer": "integer",
    "long": "integer",
    "float": "float",
    "double": "float",
    "timestamp": "timestamp",
    "blob": "blob",
}
LOCATIONS = {
    "uri": "uri",
    "querystring": "query",
    "header": "header",
    "headers": "headers",
    "statusCode": "status-code",
}
TIMESTAMP_FORMATS = {"iso8601": "iso8601", "rfc822": "rfc822", "unixTimestamp": "unix"}


class Shapes:
    """Numbers shapes as they are reached. Equal shapes share a number, which halves what a service takes to load."""

    def __init__(self, model: Json) -> None:
        self.table: list[Json | str] = []
        self._named: Json = model["shapes"]
        self._xml = model["metadata"]["protocol"] == "rest-xml"
        self._by_name: dict[str, int] = {}
        self._by_content: dict[str, int] = {}
        self._open: set[str] = set()

    def number(self, name: str) -> int:
        if name in self._by_name:
            return self._by_name[name]
        if name in self._open:
            # A shape that contains itself needs its number before its content is known.
            self._by_name[name] = self._append("document")
            return self._by_name[name]
        self._open.add(name)
        shape = self._convert(self._named[name])
        if name in self._by_name:
            self.table[self._by_name[name]] = shape
        else:
            content = json.dumps(shape)
            if content not in self._by_content:
                self._by_content[content] = self._append(shape)
            self._by_name[name] = self._by_content[content]
        return self._by_name[name]

    def traits(self, use: Json) -> Json:
        """The traits of one use of a shape: its own, over the shape's."""
        merged: Json = self._named[use["shape"]] | use
        return merged

    def _append(self, shape: Json | str) -> int:
        self.table.append(shape)
        return len(self.table) - 1

    def _convert(self, shape: Json) -> Json | str:
        kind = shape["type"]
        if shape.get("document"):
            return "document"
        if kind == "list":
            return {"list": self._member(shape["member"])}
        if kind == "map":
            return {"map": {"key": self._member(shape["key"]), "value": self._member(shape["value"])}}
        if kind != "structure":
            return SCALARS[kind]
        members = [self._field(shape, name, use) for name, use in shape.get("members", {}).items()]
        flags = present({"union": shape.get("union"), "event_stream": shape.get("eventstream")})
        return {"structure": {"members": members} | flags}

    def _field(self, owner: Json, name: str, use: Json) -> Json:
        field = {"name": name} | self._member(use) | present({"required": name in owner.get("required", ())})
        if owner.get("payload") == name:
            field["location"] = "payload"
            if self._xml and self.traits(use)["type"] == "structure":
                field.setdefault("wire_name", use["shape"].split("@")[0])
        return field

    def _member(self, use: Json) -> Json:
        traits = self.traits(use)
        return {"shape": self.number(use["shape"])} | present(
            {
                "location": "location" in traits and LOCATIONS[traits["location"]],
                "wire_name": traits.get("locationName"),
                "query_name": traits.get("queryName"),
                "timestamp_format": "timestampFormat" in traits and TIMESTAMP_FORMATS[traits["timestampFormat"]],
                "xml_namespace": namespace(traits),
                "flattened": traits.get("flattened"),
                "xml_attribute": traits.get("xmlAttribute"),
                "json_value": traits.get("jsonvalue"),
                "streaming": traits.get("streaming"),
                "idempotency_token": traits.get("idempotencyToken"),
                "secret": traits.get("secret"),
                "screening": traits.get("screening"),
                "base64": traits.get("base64"),
                "names_resource": traits.get("namesResource"),
                "md5_of": traits.get("md5Of"),
            }
        )


def namespace(traits: Json) -> Json | None:
    found = traits.get("xmlNamespace")
    return {"uri": found} if isinstance(found, str) else found


def present(fields: Json) -> Json:
    """Leaves out what the Rust types default."""
    return {name: value for name, value in fields.items() if value}

"""Restates botocore's protocol test cases, each with its model in the catalog's format."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from botocore.model import ServiceModel, Shape

import services
from values import canonical

Json = dict[str, Any]

AUTOMATIC_TOKEN = "00000000-0000-4000-8000-000000000000"


def cases(folder: Path, side: str) -> Iterator[Json]:
    """`side` is `input` or `output`."""
    for path in sorted((folder / side).glob("*.json")):
        for suite in json.loads(path.read_bytes()):
            for case in suite["cases"]:
                yield _case(suite, case, side)


def _case(suite: Json, case: Json, side: str) -> Json:
    name = case["given"]["name"]
    operation = {"http": {"method": "POST", "requestUri": "/"}, "review": {"classes": ["write"]}} | case["given"]
    metadata = {"endpointPrefix": "example", "signatureVersion": "v4"} | suite["metadata"]
    model = {"metadata": metadata, "shapes": suite["shapes"], "operations": {name: operation}}
    shape = getattr(ServiceModel(model).operation_model(name), f"{side}_shape")
    message = case["serialized" if side == "input" else "response"]
    body = message.get("body", "")
    is_cbor = metadata["protocol"] == "smithy-rpc-v2-cbor"
    values = case.get("params" if side == "input" else "result", {})
    headers = message.get("headers", {})
    if side == "input" and metadata["protocol"] == "json":
        # A vector lists only the headers that it is about.
        headers = {"X-Amz-Target": f"{metadata['targetPrefix']}.{name}"} | headers
    params = canonical(shape, values) if shape else {}
    return {
        "id": case["id"],
        "service": services.convert("example", model),
        "method": message.get("method", operation["http"]["method"]),
        "uri": message.get("uri", "/"),
        "status": message.get("status_code"),
        "headers": headers,
        "body": body if is_cbor else base64.b64encode(body.encode()).decode(),
        "params": _as_sent(shape, params, metadata["protocol"], side) if shape else {},
        "error": case.get("errorCode"),
    }


def _as_sent(shape: Shape, params: Json, protocol: str, side: str) -> Json:
    """A vector gives what the SDK's caller passed, which is not always what the message says."""
    located = {name: member.serialization.get("location") for name, member in shape.members.items()}
    keys = {shape.members[name].serialization.get("name") for name in located if located[name] == "querystring"}
    for name, member in shape.members.items():
        if side == "input" and member.metadata.get("idempotencyToken"):
            params.setdefault(name, AUTOMATIC_TOKEN)
        if name in params and located[name] == "querystring" and member.type_name == "map":
            params[name] = {key: value for key, value in params[name].items() if key not in keys}
        in_form = side == "input" and (protocol, member.type_name) in [("ec2", "list"), ("query", "map")]
        if params.get(name) in ([], {}) and (in_form or located[name] in ("querystring", "headers")):
            del params[name]
    return params

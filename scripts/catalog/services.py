"""Turns one botocore model into a `Service` of src/catalog/model.rs."""

from shapes import Shapes, namespace, present
from sources import Json

PROTOCOLS = {"smithy-rpc-v2-cbor": "cbor"}


def convert(name: str, model: Json) -> Json:
    """Each operation of `model` holds what was decided about it, classes at least, under `review`."""
    metadata = model["metadata"]
    shapes = Shapes(model)
    protocols = metadata.get("protocols", [metadata["protocol"]])
    operations = [_operation(name, model, shapes, key) for key in sorted(model["operations"])]
    discovery = [key for key, operation in model["operations"].items() if operation.get("endpointoperation")]
    return {
        "name": name,
        "signing_name": signing_name(model),
        "api_version": metadata["apiVersion"],
        "protocols": [PROTOCOLS.get(protocol, protocol) for protocol in protocols],
        "operations": operations,
        "shapes": shapes.table,
    } | present(
        {
            "target_prefix": metadata.get("targetPrefix"),
            "json_version": metadata.get("jsonVersion"),
            "xml_namespace": namespace(metadata),
            "discovery_operation": discovery and discovery[0],
        }
    )


def signing_name(model: Json) -> str:
    name: str = model["metadata"].get("signingName") or model["metadata"]["endpointPrefix"]
    return name


def _operation(service: str, model: Json, shapes: Shapes, name: str) -> Json:
    operation = model["operations"][name]
    http = operation["http"]
    result: Json = {"name": name, "id": f"{service}:{name}", "method": http["method"], "uri": http["requestUri"]}
    result |= {side: shapes.number(operation[side]["shape"]) for side in ("input", "output") if side in operation}
    if "input" in operation and model["metadata"]["protocol"] == "rest-xml":
        root = shapes.traits(operation["input"])
        result["input_wire_name"] = root.get("locationName", root["shape"])
        result |= present({"input_xml_namespace": namespace(root)})
    discovery = operation.get("endpointdiscovery")
    checksum = operation.get("httpChecksum", {})
    return result | present(
        {
            "result_wrapper": operation.get("output", {}).get("resultWrapper"),
            "checksum_required": operation.get("httpChecksumRequired") or checksum.get("requestChecksumRequired"),
            "compressible": "requestcompression" in operation,
            "auth": _auth(model["metadata"], operation),
            "unsigned_payload": operation.get("unsignedPayload"),
            "host_prefix": operation.get("endpoint", {}).get("hostPrefix"),
            "discovery": discovery is not None and ("required" if discovery.get("required") else "optional"),
            **operation["review"],
        }
    )


def _auth(metadata: Json, operation: Json) -> str | None:
    if operation.get("authtype") == "none":
        return "unsigned"
    return {"bearer": "bearer", "v2": "sigv2"}.get(metadata["signatureVersion"])

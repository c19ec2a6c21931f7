"""Writes catalog/generated/terraform: the changes that the AWS provider's code can make for each resource type.

iam-policy-autopilot has them from a static analysis of the provider, and embeds them, deflated, in its program.
"""

import json
import re
import zipfile
import zlib
from functools import partial

import generated
from sources import ROOT, Json

TYPES = generated.GENERATED / "terraform" / "types.json.zst"
SYMBOL = re.compile(r"/service/(\w+)\.(?:\(\*?(\w+)\)\.)?(\w+)$")
# How each file starts.
STARTS = {"types": b'[\n  {\n    "resource_type"', "functions": b'{\n  "library_name": "terraform-provider-aws"'}
# The verbs of a call that makes or deletes a resource, the likeliest first.
VERBS = {
    "create": [
        "Create",
        "Run",
        "Allocate",
        "Register",
        "Request",
        "Put",
        "Import",
        "Subscribe",
        "Attach",
        "Associate",
        "Add",
        "Enable",
        "Set",
        "Update",
    ],
    "delete": [
        "Delete",
        "Terminate",
        "Release",
        "Deregister",
        "Unsubscribe",
        "Schedule",
        "Detach",
        "Disassociate",
        "Remove",
        "Disable",
    ],
}


def main() -> None:
    files = embedded()
    calls = {
        (each["module_path"], each["class_name"], each["function_name"]): each["sdk_operations"]
        for each in files["functions"]["call_patterns"]
    }

    def changes(symbol: str | None) -> list[str]:
        found = SYMBOL.search(symbol or "")
        operations = calls.get((found[1], found[2], found[3]), []) if found else []
        return sorted({f"{each['service']}:{each['operation']}" for each in operations if is_change(each)})

    types = {}
    for entry in files["types"]:
        name, tags = entry["resource_type"], entry.get("tags", {})
        known: Json = {action: changes(entry.get(action)) for action in ("create", "update", "delete")}
        for action, verbs in VERBS.items():
            known[action].sort(key=partial(likeness, name, verbs))
        known |= {"tag": changes(tags.get("update_tags_symbol")), "tagged_by": tags.get("identifier_attribute")}
        if known["create"]:
            types[name] = {key: value for key, value in known.items() if value}
    TYPES.parent.mkdir(exist_ok=True)
    generated.write_frame(TYPES, generated.table(types).encode())


def embedded() -> Json:
    (wheel,) = (ROOT / ".tools/autopilot").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        program = memoryview(archive.read(max(archive.infolist(), key=lambda each: each.file_size)))
    files: Json = {}
    # A deflated stream has no signature. These are the first bytes of a block with codes of its own.
    for first in re.finditer(b"[" + re.escape(bytes(byte for byte in range(256) if byte & 6 == 4)) + b"]", program):
        try:
            start = zlib.decompressobj(-15).decompress(program[first.start() : first.start() + 600], 64)
        except zlib.error:
            continue
        for name in (name for name, text in STARTS.items() if start.startswith(text)):
            files[name] = json.loads(zlib.decompressobj(-15).decompress(program[first.start() :]))
        if len(files) == len(STARTS):
            return files
    raise SystemExit(f"{wheel.name} no longer embeds its Terraform files")


def is_change(call: Json) -> bool:
    if not (generated.GENERATED / f"{call['service']}.json.zst").exists():
        return False
    operation = generated.service(call["service"])["operations"].get(call["operation"], {})
    return any(not name.startswith("read") for name in operation.get("classes", []))


def likeness(kind: str, verbs: list[str], operation: str) -> tuple[bool, int, bool, int, int]:
    """Less for an operation that is likelier to be the one that makes, or deletes, the type."""
    verb, *nouns = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z0-9]*", operation.split(":")[1])
    own = [noun.lower().removesuffix("s") in kind.replace("_", "") for noun in nouns]
    rank = verbs.index(verb) if verb in verbs else len(verbs)
    return rank == len(verbs), -own.count(True), rank > 0, own.count(False), rank


if __name__ == "__main__":
    main()

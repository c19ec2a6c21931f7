"""Reads catalog/conventions.toml, exposure.toml and the overlays, which correct one service each.

Every key of catalog/overlays/SERVICE.toml is optional. An unknown key, operation, shape, member or path is an error.

    iam_prefix = "cloudwatch"              # where IAM's name for the service is not its signing name
    every_change = "permissions"           # a class for every change but tagging
    other_protocols = ["json-as-cbor"]     # spoken by some SDK, and in no model
    harmless_to_repeat = ["PutDashboard"]  # may be sent again after an unknown outcome

    [classes]                              # replaces what the conventions give; exposure.toml then adds to either
    read-data = ["ReceiveMessage"]
    write = ["ReceiveMessage"]

    [[adds]]                               # a class that a parameter adds
    operations = ["GetParameter"]
    class = "read-secret"
    path = "WithDecryption"
    unless = '^false$'                     # also `matches` and `percent_encoded`; with no test, any value adds it

    [request]
    secret = ["PutParameterRequest.Value"] # kept out of the log and the store
    clear = []                             # looks secret by its name, and is not
    idempotency_tokens = []                # made up by clients on each run, so left out of the digest
    not_tokens = []                        # the model calls it such a token, and it names the target

    [answer]
    secret = ["ApiKey.value"]                          # always screened
    settings = ["EnvironmentResponse.Variables"]       # screened unless the name is ordinary
    outputs = ["Output.OutputValue"]                   # screened if the name suggests a secret
    clear = ["DkimAttributes.Tokens"]                  # looks like a credential, and is not
    base64 = ["GetConsoleOutputResult.Output"]         # decoded before the patterns are applied
    resource = ["FunctionConfiguration.FunctionName"]  # what a marker is bound to
    md5 = { "Message.MD5OfBody" = "Body" }             # a digest that must follow a screened member

    [[round_trips]]                        # where a marker is restored, from what `read` finds
    operation = "UpdateFunctionConfiguration"
    path = "Environment.Variables.*"
    read = "GetFunctionConfiguration"
    arguments = { FunctionName = "FunctionName" }
    found_at = "Environment.Variables.*"

    [query_names]                          # lets older SDKs speak the query protocol; see `members.accept_query`
    AttributeNameList = ["AttributeName"]

A path is names joined by dots, with a number for one item of a list and `*` for every item or map value. Entries under
`[request]` and `[answer]` start with a shape's name in botocore's model, so one covers every operation that uses it.
"""

import hashlib
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from sources import ROOT, Json

CONVENTIONS_FILE = ROOT / "catalog/conventions.toml"
CONVENTIONS = tomllib.loads(CONVENTIONS_FILE.read_text())
EXPOSURE_FILE = ROOT / "catalog/exposure.toml"
EXPOSURE = tomllib.loads(EXPOSURE_FILE.read_text())
OVERLAYS = ROOT / "catalog/overlays"

CLASSES = ("read", "read-data", "read-secret", "write", "destroy", "permissions", "execute", "credentials")
KEYS: dict[str, Iterable[str] | None] = {
    "iam_prefix": None,
    "every_change": None,
    "harmless_to_repeat": None,
    "query_names": None,
    "other_protocols": ("json-as-cbor",),
    "classes": CLASSES,
    "adds": ("operations", "class", "path", "matches", "unless", "percent_encoded"),
    "request": ("secret", "clear", "idempotency_tokens", "not_tokens"),
    "answer": ("secret", "settings", "outputs", "clear", "base64", "resource", "md5"),
    "round_trips": ("operation", "path", "read", "arguments", "found_at"),
}


class OverlayError(Exception):
    """An overlay says something that the format or the model has no place for."""


def load(service: str) -> Json:
    path = OVERLAYS / f"{service}.toml"
    return parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")


def parse(text: str) -> Json:
    try:
        overlay = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise OverlayError(error) from error
    require_known("key", overlay, KEYS)
    for key, value in overlay.items():
        if (known := KEYS[key]) is not None:
            is_tables = isinstance(value, list) and all(isinstance(item, dict) for item in value)
            for table in value if is_tables else [value]:
                require_known(f"key under `{key}`", table, known)
    return overlay


def require_known(what: str, names: Iterable[str], known: Iterable[Any]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise OverlayError(f"unknown {what}: {', '.join(unknown)}")


def convention(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE)


def digest() -> str:
    """Covers everything reviewed. A test in src/catalog computes it too, and so finds a stale catalog."""
    files = [CONVENTIONS_FILE, EXPOSURE_FILE, *sorted(OVERLAYS.iterdir(), key=lambda path: path.name)]
    return hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in files)).hexdigest()[:12]

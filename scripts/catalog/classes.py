"""Decides what an operation can do, where no overlay says."""

import re

import sources
from services import signing_name
from sources import Json

READ_NAME = re.compile(r"(Batch|Admin)?(Get|List|Describe|Head|Search|Lookup|Query|Scan)(?![a-z])")
DESTROY_NAME = re.compile(r"(Batch|Admin|Force)?(Delete|Terminate|Purge|Deregister|Destroy)(?![a-z])")


def of(model: Json, name: str) -> list[str]:
    label = sources.access_levels(signing_name(model)).get(name.lower(), "")
    if READ_NAME.match(name) and label in ("Read", "List"):
        return ["read"]
    found = ["destroy"] * bool(DESTROY_NAME.match(name)) + ["permissions"] * ("Permissions" in label)
    return found or ["write"]

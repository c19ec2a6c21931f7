"""The recipes as data: the reviewed ones over the derived ones."""

import tomllib
from functools import cache
from typing import Any

import zstandard

from .processes import ROOT

Json = dict[str, Any]

REVIEWED = ROOT / "catalog/recipes"
DERIVED = ROOT / "catalog/generated/recipes"


def services() -> list[str]:
    files = [*REVIEWED.glob("[!_]*.toml"), *DERIVED.glob("*.toml.zst")]
    return sorted({path.name.partition(".")[0] for path in files} - {"countersign"})


@cache
def types(service: str) -> dict[str, Json]:
    """By names such as `sqs:queue`. Each has its `tier`."""
    reviewed = _reviewed(service)
    replaced = {name for kind in reviewed.get("types", {}).values() for name in kind.get("replaces", [])}
    derived = {
        name: _amended(kind, dict(reviewed.get("amend", {}).get(name, {})))
        for name, kind in _derived(service).get("types", {}).items()
        if name not in replaced
    }
    tiers = {"derived": derived, "reviewed": reviewed.get("types", {})}
    return {f"{service}:{name}": {**kind, "tier": tier} for tier in tiers for name, kind in tiers[tier].items()}


@cache
def calls(service: str) -> dict[str, Json]:
    """Each operation's entry."""
    entries = [*_derived(service).get("calls", []), *_reviewed(service).get("calls", [])]
    guessed = _reviewed(service).get("guessed", [])
    return {operation: entry for entry in entries for operation in entry["operations"] if operation not in guessed}


def _amended(kind: Json, amendment: Json) -> Json:
    first, *others = kind.get("reads") or [{}]
    reads = [first | amendment.pop("first", {}), *others, *amendment.pop("more_reads", [])]
    return kind | {"reads": [read for read in reads if read]} | amendment


def _derived(service: str) -> Json:
    path = DERIVED / f"{service}.toml.zst"
    return tomllib.loads(zstandard.decompress(path.read_bytes()).decode()) if path.exists() else {}


def _reviewed(service: str) -> Json:
    path = REVIEWED / f"{service}.toml"
    return tomllib.loads(path.read_text()) if path.exists() else {}

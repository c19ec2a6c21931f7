"""Reads catalog/conventions.toml, exposure.toml and overlays. docs/contributing/catalog.md describes them."""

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

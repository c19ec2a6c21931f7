"""Reads catalog/derivation.toml."""

import re
import tomllib

from sources import ROOT

_FILE = tomllib.loads((ROOT / "catalog/derivation.toml").read_text())


def _patterns(table: str) -> dict[str, re.Pattern[str]]:
    return {name: re.compile(pattern, re.VERBOSE | re.IGNORECASE) for name, pattern in _FILE[table].items()}


VERBS = _patterns("verbs")
OPERATIONS = _patterns("operations")
MEMBERS = _patterns("members")
NOUNS = _patterns("nouns")
VALUES = _patterns("values")
ERRORS = _patterns("errors")
FOREIGN = _patterns("foreign")
PAGES: list[list[str]] = tomllib.loads((ROOT / "catalog/recipes/_common.toml").read_text())["pages"]
ABSENT: dict[str, list[str]] = _FILE["absent"]
DESCRIBES_TAGS: list[str] = _FILE["tags"]["described"]
WHOLES: dict[str, dict[str, str]] = _FILE["wholes"]

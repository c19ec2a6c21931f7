"""The share of change calls that have an inverse."""

import json
import re
from collections import Counter
from pathlib import Path

from harness.gateway import BINARY, Json
from harness.processes import run

_LINES = Path(__file__).with_name("sends.txt").read_text().splitlines()
SENDS = re.compile("|".join(line for line in _LINES if line and not line.startswith("#")))


def counted(cases: list[Json]) -> list[Json]:
    """The changes that neither send nor invoke."""
    return [case for case in cases if not SENDS.fullmatch(case["operation"])]


def lacking(cases: list[Json]) -> Counter[str]:
    """The calls of each operation that has no inverse."""
    register = json.loads(run([BINARY, "coverage", "--json"], {}).stdout)
    covered = {entry["operation"] for entry in register if entry["inverse"]}
    return Counter(case["operation"] for case in cases if case["operation"] not in covered)


def extents(cases: list[Json]) -> Counter[str]:
    """What the calls' own cards said."""
    return Counter(((case.get("facts") or {}).get("reversal") or {}).get("extent", "none") for case in cases)

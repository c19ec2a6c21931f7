"""Each action's logged states must be a path in the state diagram, which is read from the manual."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from .processes import ROOT


def _moves() -> set[tuple[str, str]]:
    diagram = (ROOT / "docs" / "contributing.md").read_text().split("## States")[1].split("```")[1]
    rows = [[re.findall(r"[A-Z_]{5,}", step) for step in row.split("→")] for row in diagram.splitlines()]
    return {(one, other) for row in rows for ones, others in pairwise(row) for one in ones for other in others}


MOVES = _moves()
# A new card, or one of several approvals, is a line that leaves the action where it is.
REMARKS = {("HELD_FOR_REVIEW", "HELD_FOR_REVIEW"), ("AUTHORIZED", "AUTHORIZED")}


def check_stories(lines: Iterable[Mapping[str, Any]]) -> None:
    stories: dict[str, list[str]] = {}
    was_archived = False
    for line in lines:
        was_archived |= line.get("event") == "archived"
        if "state" in line:
            stories.setdefault(line["action"], []).extend([*line.get("via", []), line["state"]])
    for action, states in stories.items():
        if not (was_archived or states[0] == "PROPOSED") or not set(pairwise(states)) <= MOVES | REMARKS:
            raise AssertionError(f"action {action} went {' → '.join(states)}")

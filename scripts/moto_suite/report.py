"""What a run shows: the tests that differ, by kind, and the changes whose targets were not checked."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from harness.gateway import Json

from . import inverses
from .run import DIRECT, LOG, THROUGH, Result, results

READS = {"read", "read-data", "read-secret"}


class Kind(NamedTuple):
    name: str
    # Found in a call's operation and error, followed by the facts that the gateway logged for it.
    pattern: str
    # The gateway could pass the test only by giving up one of its guarantees.
    is_required: bool = False


KINDS = [
    Kind("Not signed", r"The request is not signed", is_required=True),
    Kind(
        "Signed with keys that are no agent's", r"not one that this Countersign|token does not belong", is_required=True
    ),
    Kind("A region that AWS does not have", r"is not the name of an AWS region", is_required=True),
    Kind("A value of the wrong type, or two readings", r"CountersignRefused the request", is_required=True),
    Kind("moto answered a change with a 5xx", r"CountersignUnknown", is_required=True),
    Kind("moto answered a lookup with a 5xx", r"CountersignHeld.* failed: \w* \(5\d\d\)", is_required=True),
    Kind("Held for another reason", r"CountersignHeld"),
]
OTHER = Kind("Other", "")


def differing(folder: Path) -> list[Result]:
    """The tests that fail through the gateway and pass directly."""
    direct = {result.test for result in results(folder / DIRECT) if result.outcome == "passed"}
    return [result for result in results(folder / THROUGH) if result.outcome == "failed" and result.test in direct]


def print_all(folder: Path) -> None:
    lines = map(json.loads, (folder / LOG).read_bytes().splitlines())
    cases = {line["action"]: line for line in lines if "decision" in line}
    changes = [case for case in cases.values() if not READS.issuperset(case["classes"])]
    _print_unchecked(changes)
    _print_inverses(inverses.counted(changes))
    _print_differences(folder, cases)


def _print_unchecked(cases: list[Json]) -> None:
    changes = Counter(case["operation"] for case in cases)
    details = [(case["operation"], detail) for case in cases if (detail := _why_unchecked(case))]
    unchecked = Counter(operation for operation, _ in details)
    unread = sum(" cannot be read: " in detail for _, detail in details)
    print("\nChange calls with `unchecked-target`, and all calls of the operation")
    for operation, count in unchecked.most_common():
        print(f"{count:7} {changes[operation]:7}  {operation}")
    print(f"{_share(unchecked.total(), changes.total())} change calls carry `unchecked-target`.")
    print(
        f"{_share(unread, changes.total())} carry it for a target that has a recipe, which could not be read at moto."
    )


def _print_inverses(cases: list[Json]) -> None:
    lacking, extents = inverses.lacking(cases), inverses.extents(cases)
    print("\nThe commonest change calls that have no inverse, without sends and invokes")
    for operation, count in lacking.most_common(50):
        print(f"{count:7}  {operation}")
    print(f"{_share(len(cases) - lacking.total(), len(cases))} are of an operation that has an inverse.")
    undoable = _share(extents["whole"] + extents["part"], len(cases))
    print(f"{undoable} had a card that said they could be undone, {extents['part']:,} of them partly.")


def _why_unchecked(case: Json) -> str | None:
    findings = case["decision"].get("findings", [])
    return next((str(finding["detail"]) for finding in findings if finding["name"] == "unchecked-target"), None)


def _print_differences(folder: Path, cases: dict[str, Json]) -> None:
    kinds = defaultdict(list)
    for result in differing(folder):
        kind, why = _explain(result, cases)
        kinds[kind].append(f"    {result.test}\n        {why}")
    for kind, tests in sorted(kinds.items()):
        print(f"\n{kind.name}{' (required)' if kind.is_required else ''}: {len(tests)}", *sorted(tests), sep="\n")
    drawn = results(folder / THROUGH)
    # A test that calls nothing would pass through any gateway.
    passed = sum(result.outcome == "passed" and bool(result.calls) for result in drawn)
    required = sum(len(tests) for kind, tests in kinds.items() if kind.is_required)
    compared = passed + sum(map(len, kinds.values()))
    print(f"\n{len(drawn):,} tests were drawn. Of those that make a call and pass directly,")
    print(f"{_share(passed, compared)} pass through the gateway, or")
    print(f"{_share(passed, compared - required)} apart from the {required} that are required to differ.")


def _explain(result: Result, cases: dict[str, Json]) -> tuple[Kind, str]:
    for call in (call for call in result.calls if call.code):
        facts = json.dumps(cases.get(call.action, {}).get("facts"))
        error = f"{call.operation} {call.code} {call.message}"
        if kind := next((kind for kind in KINDS if re.search(kind.pattern, f"{error} {facts}")), None):
            return kind, " ".join([error, *re.findall(r'"(?:failed|unread)": ("[^"]*")', facts)])
    return OTHER, " ".join(result.why.split())


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.2%})"

"""Runs some tests of an earlier run again, and puts their new results in the place of the old."""

import json
from pathlib import Path

from .report import differing
from .run import DIRECT, LOG, THROUGH, Draw, both_ways, results

# In the new folder: the results of only the tests that were run again.
RERUN = "again"


def run_again(earlier: Path, folder: Path, seed: str, prefixes: list[str]) -> None:
    drawn = results(earlier / THROUGH)
    tests = {result.test for result in differing(earlier)}
    tests |= {result.test for result in drawn if result.test.startswith(tuple(prefixes))}
    both_ways(folder / RERUN, Draw(seed, only=sorted(tests)))
    rerun = {result.test for result in results(folder / RERUN / THROUGH)}
    actions = {call.action for result in drawn if result.test in rerun for call in result.calls}
    # A test has an agent of its own, and its client may have made attempts that it was not told of.
    lines = map(json.loads, (earlier / LOG).read_bytes().splitlines())
    agents = {line["agent"] for line in lines if line.get("action") in actions and "agent" in line}
    # The last of these marks a run as finished.
    for name, key, replaced in ((LOG, "agent", agents), (THROUGH, "test", rerun), (DIRECT, "test", rerun)):
        old = (earlier / name).read_bytes().splitlines(keepends=True)
        kept = b"".join(line for line in old if json.loads(line).get(key) not in replaced)
        (folder / name).write_bytes(kept + (folder / RERUN / name).read_bytes())
    print(f"{len(rerun):,} tests were run again. The results of the others are from {earlier}.")

"""Checks the recipes' paths, ARNs and error codes against answers that were recorded from real AWS.

    .tools/python/bin/python scripts/check_recipes.py PATH_TO_A_CLONE_OF_LOCALSTACK

Exits with 1 if a recording contradicts a recipe. That none shows a path proves nothing: most members are optional.
The figures in docs/accuracy.md are for localstack/localstack at 8b9a79f05. Its answers bear on only 48 reviewed and 93
derived types.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "integration"))

from harness import recipes
from recorded_answers import Json, recordings

CONFIRMED, UNSEEN, CONTRADICTED = "confirmed", "not seen", "contradicted"
SAYS_ABSENT = re.compile(r"(?i)not ?found|no ?such|not ?exist|non-?existent|(cannot|can't|could not) (be )?f(ou|i)nd")
# Members that AWS added after the recordings were made.
NEWER = {"AnomalyDetectorId"}
# How the gateway reads a list of tags.
TAG_KEYS = {"Key", "key", "TagKey"}


class Check(NamedTuple):
    subject: str
    verdict: str
    detail: str


def values(value: Any, path: str | None) -> list[Any]:
    found = [value]
    for step in path.split(".") if path else []:
        inner = [dict(enumerate(it)) if isinstance(it, list) else it for it in found if isinstance(it, list | dict)]
        found = [item for it in inner for key, item in it.items() if step in ("*", str(key))]
    return found


def check_read(kind: Json, read: Json, answers: list[Json]) -> Iterator[Check]:
    successes = [answer for answer in answers if "Error" not in answer]
    items = [item for answer in successes for item in values(answer, read.get("item")) if isinstance(item, dict)]
    if successes and "item" in read:
        yield Check("paths", CONFIRMED if items else UNSEEN, read["item"])
    fields = [field.rpartition("=")[2].split()[-1] for field in [*read.get("identity", []), *read.get("state", [])]]
    for path in fields if items else []:
        yield Check("paths", CONFIRMED if any(values(item, path) for item in items) else UNSEEN, path)
    for path in [read[key] for key in ("name", "arn") if key in read and items]:
        found = any(values(item, path) for item in items)
        is_due = "item" in read and path not in NEWER
        yield Check("paths", CONFIRMED if found else CONTRADICTED if is_due else UNSEEN, path)
    if "tags" in read and items:
        yield check_tags(read["tags"], items)
    if "arn" in read and kind.get("arn") and not kind.get("alias"):
        yield from check_arns(kind, [arn for item in items for arn in values(item, read["arn"])])
    if read is not kind.get("list"):
        yield from check_errors(read, [answer for answer in answers if "Error" in answer], read is kind["reads"][0])


def check_tags(path: str, items: list[Any]) -> Check:
    found = [tags for item in items for tags in values(item, path) if tags]
    is_readable = all(isinstance(tags, dict) or all(TAG_KEYS & set(tag) for tag in tags) for tags in found)
    is_elsewhere = not found and any(name.lower() == "tags" and it for item in items for name, it in item.items())
    return Check("tags", CONTRADICTED if is_elsewhere or not is_readable else CONFIRMED if found else UNSEEN, path)


def check_arns(kind: Json, arns: list[Any]) -> Iterator[Check]:
    """A placeholder may stand for any piece of an ARN, so only the text before the first is compared."""
    service, region, account, resource = kind["arn"].split(":", 3)
    start = re.split(r"[{*]", resource)[0]

    def fits(arn: list[str]) -> bool:
        own = arn[5].partition("<")[0]
        has_form = own.startswith(start) or start.startswith(own) or any(re.fullmatch(it, arn[5]) for it in forms)
        return has_form and [arn[2], bool(arn[3]), bool(arn[4])] == [service, bool(region), bool(account)]

    forms = [form.replace("(?<", "(?P<") for form in kind.get("arn_forms", [])]
    whole = [parts for arn in arns if len(parts := re.sub(r"<[^>]*>", "<>", str(arn)).split(":", 5)) == 6]
    if whole := [arn for arn in whole if "<" not in arn[2]]:
        misfit = next((":".join(arn) for arn in whole if not fits(arn)), None)
        yield Check("ARNs", CONFIRMED if any(map(fits, whole)) else CONTRADICTED, f"{kind['arn']} {misfit or ''}")


def check_errors(read: Json, errors: list[Json], is_first: bool) -> Iterator[Check]:
    """A later read is made only for what exists, so it need not know how absence is spelt."""
    known = [*read.get("absent", []), *read.get("empty", [])]
    by_code = defaultdict(list)
    for error in errors:
        by_code[error["Error"].get("Code", "")].append(error)
    for code, alike in by_code.items():
        is_known = any(is_meant(entry, error) for entry in known for error in alike)
        messages = [str(it["Error"].get("Message")) for it in alike]
        says_absent = any(SAYS_ABSENT.search(f"{code} {message}") for message in messages)
        # A filter answers with an empty list, where the test asked by name.
        is_filtered = read.get("listed") or read.get("batch") or "Filters" in read.get("with", {})
        if is_known or (says_absent and is_first and not is_filtered):
            yield Check("codes", CONFIRMED if is_known and says_absent else CONTRADICTED, f"{code}: {messages[0]}")


def is_meant(entry: str, error: Json) -> bool:
    """`entry` is a status, a code or `*Ending`, and then perhaps `: text`."""
    code, _, text = entry.partition(": ")
    names = [error["Error"].get("Code", ""), str(error["ResponseMetadata"].get("HTTPStatusCode"))]
    return any(fnmatchcase(name, code) for name in names) and text in str(error["Error"].get("Message"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--unseen", action="store_true", help="also print the paths that no recording shows")
    options = parser.parse_args()
    answers = defaultdict(list)
    for recording in recordings(options.checkout):
        answers[recording.operation].append(recording.answer)
    if not answers:
        parser.error(f"{options.checkout} has no recordings under tests/aws/services")

    counts: dict[tuple[str, str], list[str]] = defaultdict(list)
    types = defaultdict(set)
    for service in recipes.services():
        for type_id, kind in recipes.types(service).items():
            for read in [*kind.get("reads", []), *([kind["list"]] if "list" in kind else [])]:
                operation = read["call"] if ":" in read["call"] else f"{service}:{read['call']}"
                for check in check_read(kind, read, answers.get(operation, [])):
                    counts[kind["tier"], check.subject].append(check.verdict)
                    types[kind["tier"]].add(type_id)
                    if check.verdict == CONTRADICTED or (options.unseen and check.verdict == UNSEEN):
                        print(f"{check.verdict}: {type_id} ({kind['tier']}), {operation}: {check.detail}")

    print(f"{sum(map(len, answers.values()))} recorded answers, of {len(answers)} operations")
    for (tier, subject), verdicts in sorted(counts.items()):
        totals = ", ".join(f"{verdicts.count(it)} {it}" for it in (CONFIRMED, UNSEEN, CONTRADICTED))
        print(f"{len(types[tier])} {tier} types, {subject}: {totals}")
    return int(any(CONTRADICTED in verdicts for verdicts in counts.values()))


if __name__ == "__main__":
    sys.exit(main())

"""Writes the cases that src/wire/tests reads: `corpus.py operations|vectors FOLDER`. scripts/setup runs it."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BOTOCORE = ROOT / ".tools/botocore"
# The botocore that the catalog was generated from, and the catalog's own model converter.
sys.path[1:1] = [str(BOTOCORE), str(ROOT / "scripts/catalog")]


def main() -> None:
    import operations
    import sources
    import vectors

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull)
    kind, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "vectors":
        write(folder / "requests.jsonl", vectors.cases(BOTOCORE / "tests/unit/protocols", "input"))
        write(folder / "answers.jsonl", vectors.cases(BOTOCORE / "tests/unit/protocols", "output"))
    else:
        names = sources.service_names()
        write(folder / "operations.jsonl", (case for name in names for case in operations.cases(name)))


def write(path: Path, cases: Iterable[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(case, separators=(",", ":"), allow_nan=False) + "\n" for case in cases)


if __name__ == "__main__":
    main()

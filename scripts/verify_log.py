#!/usr/bin/env python3
"""Verifies a Countersign log. Written from docs/reference/log.md alone, so that it checks that document too."""

import argparse
import base64
import gzip
import hashlib
import json
import re
import sys
import zlib
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Fields = dict[str, Any]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def files_in(path: Path) -> list[Path]:
    return sorted(file for file in path.glob("[!.]*") if file.is_file()) if path.is_dir() else [path]


def read_lines(path: Path) -> list[bytes]:
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    lines = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").split(b"\n")
    return [line for line in lines if line.strip()]


def without_repeats(pairs: list[tuple[str, Any]]) -> Fields:
    fields = dict(pairs)
    require(len(fields) == len(pairs), "a field is repeated")
    return fields


def parse(line: bytes) -> Fields:
    fields: Fields = json.loads(line.decode(), object_pairs_hook=without_repeats)
    require(isinstance(fields, dict), "not a JSON object")
    for name, kind in (("node", str), ("seq", int), ("prev", str), ("time", str)):
        require(type(fields.get(name)) is kind, f"`{name}` is missing or of the wrong type")
    return fields


class Log:
    def __init__(self, first_key: bytes) -> None:
        self.named_keys = {first_key}
        self.keys: dict[str, bytes] = {}  # the key of each node's next seal
        self.last: dict[str, tuple[int, bytes]] = {}
        self.unsealed: set[str] = set()
        self.seals: set[bytes] = set()
        self.chained_seals: set[bytes] = set()  # those that were not carried
        self.carried: dict[str, int] = {}
        self.archived: list[object] = []

    def add(self, line: bytes, fields: Fields, *, carried: bool) -> None:
        node, seq = fields["node"], fields["seq"]
        last_seq, last_line = self.last.get(node, (0, b""))
        if carried:
            require(seq > last_seq, "a carried seal's `seq` does not rise")
            self.carried[node] = seq
        else:
            require(seq == last_seq + 1, f"`seq` is {seq}, not {last_seq + 1}")
            prev = hashlib.sha256(last_line).hexdigest() if last_line else "0" * 64
            require(fields["prev"] == prev, "`prev` does not match the node's previous line")
        self.last[node] = (seq, line)
        self.unsealed.add(node)
        if fields.get("event") == "seal":
            self.check_seal(line, fields)
            self.unsealed.remove(node)
            self.seals.add(line)
            if not carried:
                self.chained_seals.add(line)
        elif fields.get("event") == "archived":
            self.archived.append(fields.get("through"))

    def check_seal(self, line: bytes, fields: Fields) -> None:
        require(fields.get("format") == 1, "the seal is not of format 1")
        signed, _, rest = line.rpartition(b',"signature":"')
        require(signed and rest.endswith(b'"}'), "the seal does not end with its signature")
        signature = base64.b64decode(rest[:-2], validate=True)
        require(base64.b64encode(signature) == rest[:-2], "the signature is not in standard base64")
        node = fields["node"]
        for key in [self.keys[node]] if node in self.keys else list(self.named_keys):
            try:
                Ed25519PublicKey.from_public_bytes(key).verify(signature, signed)
            except InvalidSignature:
                continue
            self.keys[node] = bytes.fromhex(fields["next_key"]) if "next_key" in fields else key
            self.named_keys.add(self.keys[node])
            return
        raise ValueError("the signature is not by the expected key")

    def add_file(self, path: Path, lines: list[bytes], previous: list[bytes] | None) -> None:
        repeating = leading = True
        for index, line in enumerate(lines):
            try:
                fields = parse(line)
                leading = leading and fields.get("event") == "seal"
                repeating = repeating and previous is not None and previous[index : index + 1] == [line]
                if repeating:
                    continue
                if leading and previous is not None:
                    known = line in self.seals and ("next_key" in fields or self.last[fields["node"]][1] == line)
                    require(known, "the carried seal does not continue the files before")
                else:
                    self.add(line, fields, carried=leading)
            except (ValueError, TypeError, RecursionError) as error:
                raise ValueError(f"{path}: line {index + 1}: {error}") from error

    def check_anchors(self, folder: Path) -> None:
        paths = files_in(folder)
        require(paths, "there are no anchors")
        for path in paths:
            lines = read_lines(path)
            require(len(lines) == 1, f"the anchor {path} is not one line")
            require(lines[0] in self.chained_seals, f"the log does not hold the anchor {path}")


def verify(files: list[Path], first_key: bytes, anchors: Path | None) -> None:
    log = Log(first_key)
    previous = None
    for path in files:
        lines = read_lines(path)
        log.add_file(path, lines, previous)
        previous = lines
    require(log.last, "the log is empty")
    require(not log.unsealed, f"the last line of {', '.join(sorted(log.unsealed))} is not a seal")
    require(not log.carried or log.carried in log.archived, "no `archived` line accounts for the carried seals")
    if anchors:
        log.check_anchors(anchors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="archives or folders of them, oldest first, then an export")
    parser.add_argument("--key", required=True, help="what `countersign log key` prints, or a file that holds it")
    parser.add_argument("--anchors", type=Path, help="a folder of anchors")
    args = parser.parse_args()
    try:
        key = args.key if re.fullmatch("[0-9a-fA-F]{64}", args.key) else Path(args.key).read_text()
        verify([file for path in args.files for file in files_in(path)], bytes.fromhex(key), args.anchors)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        print(f"NOT INTACT: {error}")
        return 1
    print("Intact. Not established: that nothing was removed after a node's last anchor, or what other archives hold.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Verifies a Countersign log by the rules in docs/log.md. It shares no code with the gateway, and checks every seal.

Needs the `cryptography` package. Exits with 0 if the log is intact, and otherwise with 1.
"""

import argparse
import base64
import gzip
import hashlib
import json
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


@dataclass
class Chain:
    seq: int = 0
    line: bytes = b""
    key: str | None = None
    sealed: bool = True


class Log:
    def __init__(self, key: str, anchors: list[bytes]) -> None:
        self.keys = [key]
        self.chains: dict[str, Chain] = {}
        self.handovers: list[bytes] = []
        self.begins_after: dict[str, int] = {}
        self.archived: list[object] = []
        self.anchors = set(anchors)
        self.previous: list[bytes] = []
        self.matched = self.count = 0

    def read(self, lines: list[bytes]) -> None:
        is_first, at_top = self.count == 0, True
        repeated = sum(1 for _ in takewhile(bool, map(bytes.__eq__, lines, self.previous)))
        self.previous = lines
        for line in lines[repeated:]:
            self.count += 1
            fields = json.loads(line, object_pairs_hook=unique)
            at_top = at_top and fields.get("event") == "seal"
            if at_top and not is_first:
                known = self.handovers + [chain.line for chain in self.chains.values() if chain.sealed]
                require(line in known, "this file does not go on from the one before")
            else:
                self.follow(line, fields, is_carried=at_top)

    def follow(self, line: bytes, fields: dict[str, Any], is_carried: bool) -> None:
        chain = self.chains.setdefault(fields["node"], Chain())
        if is_carried:
            require(fields["seq"] > chain.seq, "a carried seal is out of order")
            self.begins_after[fields["node"]] = fields["seq"]
        else:
            require(fields["seq"] == chain.seq + 1, "seq does not count up")
            require(fields["prev"] == (hashlib.sha256(chain.line).hexdigest() if chain.seq else "0" * 64), "wrong prev")
        chain.seq, chain.line, chain.sealed = fields["seq"], line, fields.get("event") == "seal"
        if fields.get("event") == "archived":
            self.archived.append(fields["through"])
        if line in self.anchors:
            self.anchors.remove(line)
            self.matched += 1
        if chain.sealed:
            require(fields["format"] == 1, "unknown format")
            signers = [key for key in ([chain.key] if chain.key else self.keys) if is_signed(line, key)]
            require(bool(signers), "the seal is not the chain's key's")
            chain.key = fields.get("next_key", signers[0])
            if "next_key" in fields:
                self.keys.append(fields["next_key"])
                self.handovers.append(line)

    def finish(self) -> None:
        require(self.count > 0, "the log is empty")
        require(all(chain.sealed for chain in self.chains.values()), "a chain does not end with a seal")
        require(not self.begins_after or self.begins_after in self.archived, "no line says the start was archived")
        for anchor in map(json.loads, self.anchors):
            is_archived = anchor["seq"] <= self.begins_after.get(anchor["node"], 0)
            require(is_archived, f"the log lacks the anchor of node {anchor['node']!r} at seq {anchor['seq']!r}")
        require(self.matched > 0 or not self.anchors, "no anchor is of these lines")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="archives or folders of them, oldest first, then an export")
    parser.add_argument("--key", required=True, help="the 64 hex digits that `countersign log key` prints")
    parser.add_argument("--anchors", type=Path, help="a folder of anchors")
    arguments = parser.parse_args()
    anchors = [line for file in within(arguments.anchors) for line in lines_of(file)] if arguments.anchors else []
    log = Log(arguments.key, anchors)
    try:
        require(bool(anchors) or not arguments.anchors, "there is no anchor in that folder")
        for path in arguments.files:
            for file in within(path):
                log.read(lines_of(file))
        log.finish()
    except (ValueError, KeyError, TypeError, AttributeError) as fault:
        print(f"NOT INTACT: at or before line {log.count}: {fault}")
        return 1
    print(f"Intact: {log.count} lines, {log.matched} anchors.")
    print(
        "Not established: that nothing was removed after each node's last anchor, or what any archive not given holds."
    )
    return 0


def within(path: Path) -> list[Path]:
    return sorted(file for file in path.glob("[!.]*") if file.is_file()) if path.is_dir() else [path]


def lines_of(file: Path) -> list[bytes]:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    lines = (line.removesuffix(b"\r") for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n"))
    return [line for line in lines if line]


def is_signed(seal: bytes, key: str) -> bool:
    signed, _, rest = seal.partition(b',"signature":"')
    try:
        signature = base64.b64decode(rest.removesuffix(b'"}'), validate=True)
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(signature, signed)
    except (InvalidSignature, ValueError):
        return False
    return True


def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    require(len(dict(pairs)) == len(pairs), "a field is repeated")
    return dict(pairs)


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


if __name__ == "__main__":
    sys.exit(main())

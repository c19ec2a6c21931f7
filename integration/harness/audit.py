"""The check that ends every test."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import zstandard

from .gateway import Gateway
from .postgres import psql
from .processes import Env
from .stories import check_stories


@contextmanager
def audited(gateway: Gateway) -> Iterator[Gateway]:
    """Ends the gateway, and then checks the story of each action in its log."""
    with closing(gateway):
        yield gateway
    flags = [str(flag) for flag in gateway.flags]
    if "--store" in flags:
        check_stories(_stored_log(flags[flags.index("--store") + 1], gateway.operator_env))
    else:
        check_stories(gateway.log())


def _stored_log(url: str, env: Env) -> list[dict[str, Any]]:
    """Read from the table itself, so that no gateway has to be running."""
    blocks = psql(url, "SELECT encode(value, 'hex') FROM countersign_log ORDER BY key", env).split()
    texts = (zstandard.decompress(bytes.fromhex(block)) for block in blocks)
    return [json.loads(line) for text in texts for line in text.splitlines()]

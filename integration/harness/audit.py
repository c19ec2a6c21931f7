"""The check that ends every test."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from .gateway import Gateway
from .postgres import stored_log
from .stories import check_stories


@contextmanager
def audited(gateway: Gateway) -> Iterator[Gateway]:
    """Ends the gateway, and then checks the story of each action in its log."""
    with closing(gateway):
        yield gateway
    flags = [str(flag) for flag in gateway.flags]
    if "--store" in flags:
        check_stories(stored_log(flags[flags.index("--store") + 1], gateway.operator_env))
    elif not gateway.store_is_gone:
        check_stories(gateway.log())

"""Proves the types of several services at once, each through a gateway of its own."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from harness.audit import audited
from harness.emulators import Emulator, start_ministack, start_moto
from harness.gateway import Gateway
from harness.relay import Relay

from .api import api
from .proof import FOUND, RULES, UNDONE, Proof, Prover

EMULATORS = ("ministack", "moto")
# An emulator has no quotas to spare.
FLAGS = ("--hold-wait", "0s", "--lookup-share", "100000")
# Much of the time goes to waiting for probes.
AT_ONCE = 4

# What each create's type is expected to show. With None, every type is tried.
Wanted = Mapping[str, frozenset[str]] | None


@contextmanager
def proving(name: str, services: Mapping[str, Wanted], scratch: Path) -> Iterator[dict[str, Future[list[Proof]]]]:
    """The emulator is a new one, since what is made here would get in the way of other tests."""
    emulator = start_moto(scratch) if name == "moto" else start_ministack(scratch)
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        yield {it: pool.submit(_prove, emulator, it, wanted, scratch / it) for it, wanted in services.items()}
    finally:
        pool.shutdown(cancel_futures=True)
        emulator.daemon.end()


def _prove(emulator: Emulator, service: str, wanted: Wanted, folder: Path) -> list[Proof]:
    with (
        closing(Relay(emulator.port)) as relay,
        audited(Gateway(folder, relay.url, *FLAGS, credentials=emulator.credentials, rules=RULES)) as gateway,
    ):
        prover = Prover(api(service), emulator, gateway, relay)
        kinds = api(service).kinds
        proofs = [prover.prove(kinds[create], wanted[create] if wanted else None) for create in wanted or kinds]
        prover.settle(60 if wanted else 3)
        found = [it for it in proofs if FOUND in it.shown]
        prover.undo([it for it in proofs if UNDONE in wanted[it.kind.create.name]] if wanted else found)
        return proofs

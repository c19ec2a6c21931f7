"""Each type that moto or MiniStack can make: it is found, protection holds, probes settle, and a create is undone.

Requests come from botocore's models. `every_type/proved.txt` lists the types, so that none drops out unnoticed.

A type is missing there if the emulators lack it or answer wrongly for it, or if one of its changes is still unchecked.
To see which, or to add it, run `../.tools/python/bin/python -m every_type moto kinesis --write` in `integration/`.
"""

from contextlib import ExitStack
from functools import cache

import pytest

from every_type import proved
from every_type.run import proving

LINES = proved.read()
RUNS = sorted({(line.emulator, line.service) for line in LINES})


def lines_of(emulator, service):
    return [line for line in LINES if (line.emulator, line.service) == (emulator, service)]


@pytest.fixture(scope="module")
def proofs_on(request, tmp_path_factory):
    """The first question about an emulator starts on all of its services that this session will ask about."""
    chosen = [item.callspec.params for item in request.session.items if item.module is request.module]

    @cache
    def start(emulator):
        services = [params["service"] for params in chosen if params["emulator"] == emulator]
        wanted = {it: {line.create: line.shown for line in lines_of(emulator, it)} for it in services}
        return cleanup.enter_context(proving(emulator, wanted, tmp_path_factory.mktemp("every")))

    with ExitStack() as cleanup:
        yield start


@pytest.mark.parametrize(("emulator", "service"), RUNS)
def test_each_listed_type_is_proved(proofs_on, emulator, service):
    proofs = proofs_on(emulator)[service].result()
    assert [fault for proof in proofs for fault in proof.faults] == []
    lacking = [
        (line.type_id, proof.type_id, sorted(line.shown - proof.shown), proof.gaps)
        for line, proof in zip(lines_of(emulator, service), proofs, strict=True)
        if proof.type_id != line.type_id or not line.shown <= proof.shown
    ]
    assert lacking == [], "\n".join(map(str, lacking))

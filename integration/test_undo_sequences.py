"""Changes of each kind that has a reviewed inverse, one by one and in random sequences, undone and read back directly.

UNDO_SEEDS=10-40 runs other sequences.
"""

import json
import os
import random
import re

import pytest

from harness.gateway import Gateway
from harness.marks import on_moto
from harness.processes import TOOLS
from harness.rules import ASK_FIRST, EVERYTHING, READS
from harness.sdk import attempt, client
from harness.undo import carry_out, left_out, propose_undo, undo
from undoable import KINDS, NONE, PART

FIRST, LAST = map(int, os.environ.get("UNDO_SEEDS", "0-3").split("-"))
SEEDS = range(FIRST, LAST + 1)


def each_kind(kinds):
    params = [pytest.param(kind.emulator, kind, id=kind.__name__) for kind in kinds]
    return pytest.mark.parametrize(("upstream", "kind"), params, indirect=["upstream"])


def send(env, service, change):
    return attempt(getattr(client(env, service), change.operation), **change.params)


def carry(gateway, service, change):
    """Whether it succeeded. The built-in rules hold some changes whatever else permits them."""
    sent = send(gateway.env(), service, change)
    if sent.code == "CountersignHeld":
        gateway.approve(gateway.json("show", sent.action))
        sent = send(gateway.env(), service, change)
    return sent.code == "OK"


def send_by_cli(gateway: Gateway, service, change):
    command = [{"s3": "s3api"}.get(service, service), change.operation.replace("_", "-")]
    given = ["--cli-input-json", json.dumps(change.params)]
    return gateway.agent_shell(TOOLS / "bin" / "aws", *command, *given, check=False).returncode == 0


def nothing_to_do(gateway, action):
    """What `undo` says where it would make no call."""
    said = gateway.command("undo", action, check=False).stdout
    assert gateway.holds() == []
    return said


@each_kind(KINDS)
def test_each_card_says_what_the_undo_then_does(serve, direct, name, kind):
    gateway, resource = serve(READS + ASK_FIRST), kind(direct, name)
    for at in range(len(resource.changes(name, 1))):
        before, change = resource.state(), resource.changes(name, 1)[at]
        print(change)
        assert send(gateway.env(), kind.service, change).code == "CountersignHeld"
        said = gateway.approve()["reversal"]
        sent = send(gateway.env(), kind.service, change)
        assert (sent.code, said["extent"]) == ("OK", change.says), said
        if change.says == NONE:
            assert re.search("NOT RESTORED|cannot be undone", nothing_to_do(gateway, sent.action))
            continue
        assert resource.state() != before
        results = undo(gateway, sent.action)["results"]
        assert all(result["restored"] for result in results), results
        assert any(result.get("detail") for result in results) == (change.says == PART)
        expected = {key: value for key, value in (before | change.leaves).items() if value is not None}
        assert {key: value for key, value in resource.state().items() if value is not None} == expected
        if change.leaves:
            name = f"{name}x"
            resource = kind(direct, name)
    assert resource.secret.encode() not in gateway.stored_bytes()


def run_sequence(gateway, upstream, direct, name, seed, *, intrudes, emulator="ministack", length=30):
    chance = random.Random(seed)
    kinds = [kind for kind in KINDS if kind.emulator == emulator]
    # Four seeds in a row take each kind once.
    order = random.Random(seed // 4).sample(kinds, len(kinds))
    resources = [kind(direct, f"{name}k{at}") for at, kind in enumerate(order[seed % 4 :: 4] if order[4:] else order)]
    expected, active, made, done = [it.state() for it in resources], list(resources), [], 0
    for turn in range(length):
        resource = chance.choice(active)
        if intrudes and turn >= length * 2 // 3 and resource.intrusions(resource.name):
            was, change = resource.state(), chance.choice(resource.intrusions(resource.name))
            print("third party", change)
            if send(upstream.env, resource.service, change).code == "OK":
                theirs = {key: value for key, value in resource.state().items() if was.get(key) != value}
                expected[resources.index(resource)] |= theirs
                active.remove(resource)
                intrudes = False
            continue
        if resource.creates() and resource not in made and chance.random() < 0.3:
            made.append(resource)
            changes = resource.creates()
        else:
            own = resource.new if resource in made and chance.random() < 0.4 else resource.name
            changes = [chance.choice([it for it in resource.changes(own, chance.randint(1, 9)) if not it.is_alone])]
        for change in changes:
            by_cli = turn % 15 == 1 and "Body" not in change.params
            is_done = (
                send_by_cli(gateway, resource.service, change) if by_cli else carry(gateway, resource.service, change)
            )
            print(is_done, change.operation, change.params)
            done += is_done
    assert done >= length // 2
    assert [it.state() for it in resources] != expected

    card = propose_undo(gateway)
    ended = carry_out(gateway, card)
    print(*ended["results"], sep="\n")
    assert [it.state() for it in resources] == expected
    assert {it["step"] for it in ended["results"] if not it["restored"]} == set(left_out(card))
    assert len(active) < len(resources) or not left_out(card)
    assert not any(it.secret.encode() in gateway.stored_bytes() for it in resources)


@pytest.mark.parametrize("intrudes", [False, True], ids=["alone", "with a third party"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_sequence_is_undone(serve, upstream, direct, name, seed, intrudes):
    run_sequence(serve(EVERYTHING), upstream, direct, name, seed + 4 * intrudes, intrudes=intrudes)


@on_moto
def test_a_random_sequence_of_what_only_moto_has_is_undone(serve, upstream, direct, name):
    run_sequence(serve(EVERYTHING), upstream, direct, name, FIRST, intrudes=True, emulator="moto", length=16)


def test_a_random_sequence_is_undone_while_aws_throttles_and_lags(serve, upstream, direct, name, strict):
    run_sequence(serve(EVERYTHING), upstream, direct, name, FIRST + 100, intrudes=False)


def make_and_change(gateway, resource):
    for change in resource.creates():
        assert carry(gateway, resource.service, change)
    changes = [it for it in resource.changes(resource.new, 1) if not it.is_alone]
    kept = [it for it in changes if not it.operation.startswith(("delete", "remove", "detach", "unsub"))]
    assert sum(carry(gateway, resource.service, change) for change in kept) > 0


MADE = [kind for kind in KINDS if "creates" in vars(kind)]


@each_kind(MADE)
def test_what_the_agent_made_and_filled_is_undone_whole_with_no_name_typed(serve, direct, name, kind):
    gateway, resource = serve(EVERYTHING), kind(direct, name)
    before = resource.state()
    make_and_change(gateway, resource)
    card = propose_undo(gateway)
    assert (left_out(card), card["confirm"]) == ({}, None)
    assert (carry_out(gateway, card)["state"], resource.state()) == ("SUCCEEDED", before)


@each_kind([kind for kind in MADE if "intrusions" in vars(kind)])
def test_a_third_partys_addition_keeps_what_the_agent_made(serve, upstream, direct, name, kind):
    gateway, resource = serve(EVERYTHING), kind(direct, name)
    make_and_change(gateway, resource)
    assert send(upstream.env, kind.service, resource.intrusions(resource.new)[0]).code == "OK"
    before = resource.read(resource.new)
    said = gateway.command("undo", "--agent", "agent", check=False).stdout
    ended = [carry_out(gateway, hold) for hold in gateway.holds()]
    assert "no longer as the call left it" in said + str(ended)
    # A user and an instance profile of the same name are resources of their own.
    kept = {key: value for key, value in before.items() if not key.startswith(("user", "profile"))}
    assert kept.items() <= resource.read(resource.new).items()

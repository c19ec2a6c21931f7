"""Each type of resource, against every emulator that has it: protection, the recheck and probes."""

import math
import uuid
from collections.abc import Callable
from string import Template
from typing import Any

import jmespath
import pytest

from harness.gateway import Gateway
from harness.relay import READS, Exchange, Relay, Reply, drop_after, drop_before
from harness.sdk import Outcome, attempt, client
from recipe_cases import CASES, Case, Step

# `unchecked-target` is not accepted, so a call is permitted only if the facts of its targets were read.
RULES = """
@id("everything") @accept("passes-role, admin-access, changes-rule-tag, mints-credentials, external-trust")
permit (principal, action, resource);

@id("ask") @hold("Ask")
permit (principal == Agent::"asker", action in Action::"change", resource);
"""

each_case = pytest.mark.parametrize(
    ("upstream", "case"),
    [pytest.param(emulator, case, id=f"{case.type}-{emulator}") for case in CASES for emulator in case.emulators],
    indirect=["upstream"],
)


class Resource:
    """The variables of one run through a case's steps."""

    def __init__(self, direct: Callable[..., Any], steps: list[Step]) -> None:
        self.direct = direct
        self.variables: dict[str, str] = {}
        self.keep("name", f"t{uuid.uuid4().hex[:12]}")
        for step in steps:
            self.directly(step)

    def keep(self, variable: str, value: str) -> None:
        self.variables |= {variable: value, variable.upper(): value.upper()}

    def fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.fill(key): self.fill(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        return Template(value).substitute(self.variables) if isinstance(value, str) else value

    def directly(self, step: Step) -> None:
        service, method = step.call.split(".")
        aws = self.direct(service)
        call = aws.get_waiter(method.removeprefix("wait ")).wait if method.startswith("wait ") else getattr(aws, method)
        answer = call(**self.fill(step.params))
        for variable, path in step.keep.items():
            self.keep(variable, jmespath.search(path, answer))

    def through(self, gateway: Gateway, step: Step, agent: str = "agent") -> Outcome:
        service, method = step.call.split(".")
        return attempt(getattr(client(gateway.env(agent), service), method), **self.fill(step.params))


def on_changes(relay: Relay, fault: Callable[[Exchange], Reply | None]) -> None:
    relay.on("*", lambda exchange: exchange.forward() if READS.match(exchange.arrival.call) else fault(exchange), math.inf)


@each_case
def test_a_protected_resource_is_denied_under_every_name(case, direct, relay, serve):
    gateway = serve(RULES)
    protected = Resource(direct, [*case.make, case.protect])
    for step in [*case.changes, case.delete]:
        outcome = protected.through(gateway, step)
        assert (outcome.code, "protect" in outcome.message) == ("CountersignDenied", True), (step, outcome)
    assert relay.changes() == []


@each_case
def test_an_untagged_one_is_changed_and_its_deletion_is_rechecked_and_probed(case, direct, relay, serve):
    gateway = serve(RULES)
    resource = Resource(direct, case.make)
    for sent, step in enumerate(case.changes, start=1):
        outcome = resource.through(gateway, step)
        assert len(relay.changes()) == sent, (step, outcome)

    held = resource.through(gateway, case.delete, "asker")
    assert held.code == "CountersignHeld"
    (hold,) = [hold for hold in gateway.holds() if hold["id"] == held.action]
    assert "unread" not in str(hold["targets"])
    gateway.approve(hold)
    if case.delete_is_probed:
        on_changes(relay, drop_after)
    released = resource.through(gateway, case.delete, "asker")
    assert len(relay.changes()) == len(case.changes) + 1, released
    gateway.await_state(held.action, "SUCCEEDED")


@pytest.mark.parametrize(
    ("upstream", "case"),
    [
        pytest.param(emulator, case, id=f"{case.type}-{emulator}")
        for case in CASES
        for emulator in case.emulators
        if case.create_is_probed
    ],
    indirect=["upstream"],
)
def test_a_create_whose_answer_is_lost_succeeds_only_if_it_arrived(case, direct, relay, serve):
    gateway = serve(RULES)
    actions = []
    for fault in (drop_before, drop_after):
        resource = Resource(direct, case.make[:-1])
        relay.heal()
        on_changes(relay, fault)
        actions.append(resource.through(gateway, case.make[-1]).action)
    lost, arrived = actions
    gateway.await_state(arrived, "SUCCEEDED")
    assert gateway.state_of(lost) == "UNKNOWN"
    assert len(relay.changes()) == 2

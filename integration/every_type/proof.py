"""Puts one service's types through a gateway, and notes what that shows."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

from botocore import xform_name
from botocore.exceptions import BotoCoreError
from botocore.model import OperationModel
from botocore.parsers import ResponseParserError

from harness import recipes
from harness.emulators import Emulator
from harness.gateway import Gateway
from harness.relay import Exchange, Fault, Relay, Reply, answer, drop_before
from harness.sdk import Outcome, attempt

from .account import Account, NotMade, lax_client
from .api import Api, Kind
from .changes import changes, listed_paths
from .requests import Json, Request, Resource, Tags
from .undoing import ENDED, Undoer

FINDINGS = (
    "public-access, external-trust, admin-access, unreadable-policy, open-to-world, passes-role, changes-rule-tag, "
    "unchecked-target, uninspected, mints-credentials"
)
RULES = f'@id("everything") @accept("{FINDINGS}") permit (principal, action, resource);'
REFUSE = answer(400, "<Refused><Error><Code>Refused</Code></Error></Refused>")
PROTECT = {"countersign": "protect"}
TEAM = {"team": "twin"}

# What can be shown of a type.
FOUND = "found"
PROTECTED = "protected"
DELETE_PROBED = "delete-probed"
CREATE_PROBED = "create-probed"
UNDONE = "undone"


@dataclass
class Proof:
    kind: Kind
    type_id: str = ""
    shown: set[str] = field(default_factory=set)
    denied: int = 0
    # Why something was not shown. It may be the emulator's doing, or the made-up request's.
    gaps: list[str] = field(default_factory=list)
    # What the gateway did wrong.
    faults: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Lost:
    """A call whose answer was lost. `shows` is what it shows by succeeding, and None if it had no effect."""

    proof: Proof
    operation: str
    action: str
    shows: str | None


class Prover:
    def __init__(self, api: Api, emulator: Emulator, gateway: Gateway, relay: Relay) -> None:
        self.api, self.gateway, self.relay = api, gateway, relay
        self.account = Account(emulator)
        self._client = cache(lambda agent: lax_client(gateway.env(agent), api.name))
        self._coverage = {it["operation"].partition(":")[2]: it for it in gateway.json("coverage", api.name)}
        self._lost: list[_Lost] = []
        self._never_to_arrive: list[tuple[Proof, OperationModel, Json]] = []

    def prove(self, kind: Kind, wanted: frozenset[str] | None) -> Proof:
        """Tries only the probes that are `wanted`, if that is given. Call `settle` after the last."""
        proof = Proof(kind)
        calls = {DELETE_PROBED: kind.delete, CREATE_PROBED: kind.create}
        probes = {shows for shows, it in calls.items() if self._is_probed(it) and shows in (wanted or [shows])}
        try:
            if self._twin_is_found_with_its_tags(proof, DELETE_PROBED in probes):
                self._protect(proof)
            if FOUND in proof.shown and DELETE_PROBED in probes:
                delete = Request(kind.delete, self.account.make(kind), self.account.number)
                self._never_to_arrive.append((proof, kind.delete, delete.params()))
            if FOUND in proof.shown and CREATE_PROBED in probes:
                self._lose_answer(proof, kind.create, self.account.prepare(kind)[1], CREATE_PROBED)
                self._never_to_arrive.append((proof, kind.create, self.account.prepare(kind)[1]))
        except NotMade as error:
            proof.gaps.append(str(error))
        return proof

    def settle(self, seconds: float) -> None:
        """Waits for the probes of the calls that took effect."""
        self._lose_requests()
        deadline = time.monotonic() + seconds
        for lost in self._lost:
            while lost.shows and self._card(lost.action)["state"] == "UNKNOWN" and time.monotonic() < deadline:
                time.sleep(0.1)
        for lost in self._lost:
            state = self._card(lost.action)["state"]
            if state == ("FAILED" if lost.shows else "SUCCEEDED"):
                lost.proof.faults.append(f"{lost.operation} is wrongly settled as {state}")
            elif lost.shows and state == "SUCCEEDED":
                lost.proof.shown.add(lost.shows)
            elif lost.shows:
                lost.proof.gaps.append(f"{lost.operation} took effect, and is still {state}")

    def undo(self, proofs: list[Proof]) -> None:
        """One undo is for them all."""
        self.relay.heal()
        gaps = Undoer(self.api, self.account, self.gateway, self._is_found).gaps(it.kind for it in proofs)
        for proof in proofs:
            if proof.kind in gaps:
                proof.gaps.append(f"undo: {gaps[proof.kind]}")
            else:
                proof.shown.add(UNDONE)

    def _is_found(self, resource: Resource) -> bool:
        self._on_changes(REFUSE)
        delete = resource.kind.delete
        sent = self._send(delete, Request(delete, resource, self.account.number).params())
        target = _own_target(self._card(sent.action), resource)
        return target.get("status") != "does not exist" and not ENDED.search(str(target.get("state")))

    def _twin_is_found_with_its_tags(self, proof: Proof, is_probed: bool) -> bool:
        kind = proof.kind
        twin = self._make_tagged(kind, TEAM)
        request = Request(kind.delete, twin, self.account.number)
        params = request.params()
        if not request.names_subject:
            raise NotMade("its delete does not name it")
        self._on_changes(REFUSE)
        sent = (
            self._lose_answer(proof, kind.delete, params, DELETE_PROBED)
            if is_probed
            else self._send(kind.delete, params)
        )
        card = self._card(sent.action)
        target = _own_target(card, twin)
        proof.type_id = target.get("type", "")
        if target.get("status") != "exists" or _is_unchecked(card):
            proof.gaps.append(f"not found: {_brief(card)} {params}")
            return False
        proof.shown.add(FOUND)
        if twin.is_tagged and "twin" not in str(target["tags"]):
            proof.gaps.append(f"found without its tags: {target} {twin.forms}")
        return "twin" in str(target["tags"])

    def _protect(self, proof: Proof) -> None:
        resource = self._make_tagged(proof.kind, PROTECT)
        arrived = self._on_changes(REFUSE)
        if "arn" not in resource.forms:
            # The emulator never said it, and the calls that retag it will need it.
            delete = Request(proof.kind.delete, resource, self.account.number).params()
            arn = _own_target(self._card(self._send(proof.kind.delete, delete).action), resource).get("arn")
            resource.forms |= {"arn": arn} if arn else {}
        missed = 0
        for operation, params in changes(resource, proof.type_id, self.account.number, self._coverage):
            arrived.clear()
            outcome = self._send(operation, params)
            if not arrived and outcome.code == "CountersignDenied" and "protect" in outcome.message:
                proof.denied += 1
            elif not self._is_for_another(card := self._card(outcome.action), proof):
                missed += 1
                # An unchecked call says that it is, and goes through only because these rules accept that.
                notes = proof.faults if arrived and not _is_unchecked(card) else proof.gaps
                notes.append(
                    f"{operation.name} {_brief(card)} {params}: {f'{arrived} arrived' if arrived else outcome}"
                )
        if proof.denied and not missed:
            proof.shown.add(PROTECTED)

    def _is_for_another(self, card: Json, proof: Proof) -> bool:
        """It seemed to be for this resource, but it makes a new one, or is for a missing one of another type."""
        subjects = [it for it in card["targets"] if it["role"] == "subject"]
        is_missing = any(it["status"] in ("does not exist", "lookup failed") for it in subjects)
        operation = card["operation"].partition(":")[2]
        if operation.startswith(("Create", "Register")) and any(it["status"] == "does not exist" for it in subjects):
            return True
        is_listed = listed_paths(self.api.name, operation, proof.type_id)
        return is_missing and not is_listed and all(it["type"] != proof.type_id for it in subjects)

    def _make_tagged(self, kind: Kind, tags: Tags) -> Resource:
        """For a part with no tags of its own, what it is in gets them."""
        subjects = recipes.calls(self.api.name).get(kind.delete.name, {}).get("on", [""])
        recipe = recipes.types(self.api.name).get(f"{self.api.name}:{subjects[0].partition(' ')[0]}", {})
        has_tags = any("tags" in read for read in recipe.get("reads", []))
        return self.account.make(kind, tags, tags_wholes="whole" in recipe and not recipe.get("alias") and not has_tags)

    def _lose_answer(self, proof: Proof, operation: OperationModel, params: Json, shows: str) -> Outcome:
        """The emulator gets the change, and the gateway gets no answer."""
        statuses: list[int] = []
        self._on_changes(lambda it: statuses.append(it.forward().status))
        outcome = self._send(operation, params)
        if statuses and statuses[0] < 300:
            self._lost.append(_Lost(proof, operation.name, outcome.action, shows))
        else:
            proof.gaps.append(f"{operation.name} was answered with {statuses or outcome}")
        return outcome

    def _lose_requests(self) -> None:
        """All at once, since the gateway keeps each caller waiting while it probes."""

        def lose(proof: Proof, operation: OperationModel, params: Json) -> None:
            if action := self._send(operation, params, "unlucky").action:
                self._lost.append(_Lost(proof, operation.name, action, None))

        self._on_changes(drop_before)
        self._client("unlucky")
        with ThreadPoolExecutor(16) as pool:
            for sent in [pool.submit(lose, *call) for call in self._never_to_arrive]:
                sent.result()

    def _on_changes(self, fault: Fault) -> list[str]:
        """The list that is returned gains each change that arrives."""
        arrived: list[str] = []

        def on_call(exchange: Exchange) -> Reply | None:
            if self.api.is_read(exchange.arrival):
                return exchange.forward()
            arrived.append(exchange.arrival.call)
            return fault(exchange)

        # The probes of earlier calls go on meanwhile, and they only read.
        self.relay.heal()
        self.relay.on("*", on_call, math.inf)
        return arrived

    def _send(self, operation: OperationModel, params: Json, agent: str = "agent") -> Outcome:
        try:
            return attempt(getattr(self._client(agent), xform_name(operation.name)), **params)
        except (BotoCoreError, ResponseParserError) as error:
            return Outcome("NotSent", str(error), 0, "")

    def _is_probed(self, operation: OperationModel) -> bool:
        return bool(self._coverage[operation.name]["probe"] != "missing")

    def _card(self, action: str) -> Json:
        """A request that is refused, or never sent, has none."""
        card: Json = self.gateway.api_json("GET", f"/api/actions/{action}") if action else {}
        return {"operation": "", "targets": [], "findings": [], "cautions": []} | card


def _own_target(card: Json, resource: Resource) -> Json:
    def is_own(target: Json) -> bool:
        return any(target["name"].lower().endswith(it.lower()) or it == target["arn"] for it in resource.forms.values())

    subjects = [it for it in card["targets"] if it["role"] == "subject"]
    return next(filter(is_own, subjects), subjects[0] if subjects else {})


def _brief(card: Json) -> str:
    return str([[f"{it['role']} {it['type']} {it['name']} {it['status']}" for it in card["targets"]], card["cautions"]])


def _is_unchecked(card: Json) -> bool:
    return "unchecked-target" in str(card["findings"])

"""Makes and tags one of each type through the gateway, undoes them all at once, and looks for them at the emulator."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from harness.gateway import Gateway
from harness.undo import action_of, carry_out

from .account import Account, NotMade, lax_client
from .api import Api, Kind
from .requests import Json, Resource

AGENT = "regretful"
TAGS = {"team": "regretful"}
# How an answer describes what has been deleted.
ENDED = re.compile(r"(?i)delet(ed|ing|e_)|PendingDeletion|terminat(ed|ing)|shutting-down|inactive|deregistered")
LONGEST_UNDO = 600


class _Made(NamedTuple):
    resource: Resource
    action: str
    # What the emulator said of it, if it has a call for that.
    described: Json | None


class Undoer:
    """`is_found` asks the gateway, for a resource that the emulator cannot describe."""

    def __init__(self, api: Api, account: Account, gateway: Gateway, is_found: Callable[[Resource], bool]) -> None:
        self.account, self.gateway, self.is_found = account, gateway, is_found
        self.client: Any = lax_client(gateway.env(AGENT), api.name)

    def gaps(self, kinds: Iterable[Kind]) -> dict[Kind, str]:
        """For each that was not undone as its card said, why."""
        made, gaps = [], {}
        for kind in kinds:
            try:
                resource, answer = self.account.make_with(self.client, kind, TAGS)
                made.append(_Made(resource, action_of(answer), self.account.describe(resource)))
            except NotMade as error:
                gaps[kind] = f"not made through the gateway: {error}"
        results = self._undo() if made else []
        for it in made:
            reversal = self.gateway.api_json("GET", f"/api/actions/{it.action}").get("reversal") or {"extent": "none"}
            if reversal["extent"] == "none":
                gaps[it.resource.kind] = f"cannot be undone: {reversal.get('lost')}"
            elif self._is_there(it):
                own = [line for line in results if any(form in line for form in it.resource.forms.values())]
                gaps[it.resource.kind] = f"is still there, although its card said {reversal}: {own or 'no step'}"
        return gaps

    def _undo(self) -> list[str]:
        """What it says of each step."""
        proposed = self.gateway.command("undo", "--agent", AGENT, check=False)
        if len(proposed.stdout.split()) != 1:
            return (proposed.stdout + proposed.stderr).splitlines()
        card = self.gateway.json("show", proposed.stdout.strip())
        return [str(result) for result in carry_out(self.gateway, card, LONGEST_UNDO)["results"]]

    def _is_there(self, made: _Made) -> bool:
        if made.described is None:
            return self.is_found(made.resource)
        before, now = str(made.described), str(self.account.describe(made.resource))
        names = [form for form in made.resource.forms.values() if form in before]
        is_described = now != "None" and all(name in now for name in names)
        return is_described and len(ENDED.findall(now)) <= len(ENDED.findall(before))

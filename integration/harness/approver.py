"""A person who answers a tool's questions one at a time, and grants what can be granted."""

import re
import time
from collections.abc import Sequence

from .gateway import Gateway, Json

# How long a hold that an earlier grant seems to cover is left to be released by it.
PATIENCE = 30


class Approver:
    """Comes `late` seconds after the first question. Grants `scope` where it is offered, and else the first offer.

    `limits` are flags of `grant`.
    """

    def __init__(self, gateway: Gateway, late: float, scope: str = "", limits: Sequence[str] = ()) -> None:
        # By action: its operation. A card that is renewed, as after a lookup that timed out, does not count again.
        self.decided: dict[str, str] = {}
        self._gateway, self._late, self._scope, self._limits = gateway, late, scope, limits
        self._granted: dict[str, float] = {}
        self._done: set[tuple[str, str]] = set()

    def pass_over_what_is_held(self) -> None:
        """A tool that starts again may never come back to an earlier attempt's calls."""
        self._done |= {_card(hold) for hold in self._gateway.holds()}

    def answer(self) -> bool:
        """Decides the oldest hold that needs it, if there is one."""
        if not self.decided and self._holds():
            time.sleep(self._late)
        return any(self._decide(hold) for hold in self._holds())

    def _holds(self) -> list[Json]:
        return [hold for hold in self._gateway.holds() if _card(hold) not in self._done]

    def _decide(self, hold: Json) -> bool:
        # Each change to a stack is worth a look.
        is_granted = hold["grantable"] and not hold["confirm"] and not hold["operation"].startswith("cloudformation:")
        if not (self._grant(hold) if is_granted else self._approve(hold)):
            return False
        print("Decided:", hold["summary"], hold["reason"], hold["findings"])
        self._done.add(_card(hold))
        self.decided[hold["id"]] = hold["operation"]
        return True

    def _approve(self, hold: Json) -> bool:
        typed = ["--confirm", hold["confirm"]] if hold["confirm"] else []
        done = self._gateway.command("approve", hold["id"], "--digest", hold["digest"], *typed, check=False)
        # After a lookup that timed out, a new card comes by itself.
        if done.returncode != 0 and "the card is renewed" not in done.stderr:
            raise AssertionError(done.stderr)
        return done.returncode == 0

    def _grant(self, hold: Json) -> bool:
        # There are none once a grant has released it.
        printed = self._gateway.command("grant", hold["id"], "--offers", check=False).stdout
        if not (offers := dict(re.findall(r"^([\w-]+): (.*)", printed, re.MULTILINE))):
            return False
        scope = self._scope if self._scope in offers else next(iter(offers))
        if time.monotonic() < self._granted.get(offers[scope], -PATIENCE) + PATIENCE:
            return False
        self._gateway.grant(hold, "--scope", scope, *self._limits)
        self._granted[offers[scope]] = time.monotonic()
        return True


def _card(hold: Json) -> tuple[str, str]:
    return hold["id"], hold["digest"]

"""Undoing as an operator with no terminal does."""

from .gateway import Gateway, Json
from .processes import eventually


def propose_undo(gateway: Gateway, *selectors: str) -> Json:
    """The card of the undo's hold. By default it is of all that the agent has changed."""
    action = gateway.command("undo", *(selectors or ("--agent", "agent"))).stdout.strip()
    return dict(gateway.json("show", action))


def finished(gateway: Gateway, card: Json, seconds: float = 30) -> Json:
    """The card once the undo has ended, with its `results`."""
    eventually(lambda: gateway.state_of(card["id"]) in ("SUCCEEDED", "FAILED"), seconds, every=0.2)
    return dict(gateway.json("show", card["id"]))


def carry_out(gateway: Gateway, card: Json, seconds: float = 30) -> Json:
    """Approves it, typing any name that it asks for."""
    typed = ["--confirm", card["confirm"]] if card["confirm"] else []
    gateway.command("approve", card["id"], "--digest", card["digest"], *typed)
    return finished(gateway, card, seconds)


def undo(gateway: Gateway, *selectors: str) -> Json:
    return carry_out(gateway, propose_undo(gateway, *selectors))


def left_out(card: Json) -> dict[str, str]:
    """What its card says of each step that it does not take."""
    return {step["address"]: " ".join(step["remarks"]) for step in card["steps"] if step.get("is_left_out")}


def action_of(answer: Json) -> str:
    """The id of the action that gave an SDK this answer."""
    return str(answer["ResponseMetadata"]["HTTPHeaders"]["x-countersign-action"])

"""Sits between a client and the gateway. Before each change it sends every copy of it that differs in one value."""

import json
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode, urlsplit

from .gateway import Gateway
from .raw import Request
from .relay import READS, Arrival, Exchange, Relay, Reply

# The protocols' own headers, and S3's that only describe the body.
UNCHANGED = re.compile(r"x-amz-(date|target|content-sha256|user-agent|.*checksum.*|trailer|decoded.*)|x-amzn-.*")
KEPT = re.compile(r"content-type|x-amz-target|x-amzn-query-mode|smithy-protocol")
REFUSAL = b"<Response><Errors><Error><Code>AccessDenied</Code><Message>no</Message></Error></Errors></Response>"
Variant = tuple[str, Any]


class Tamperer:
    """AWS refuses each copy that gets through, so that it has no effect and the real call can follow."""

    def __init__(self, gateway: Gateway, upstream: Relay) -> None:
        self.tried = 0
        # By action: how each copy that got through differs, as `QueueName changed`.
        self._passed: dict[str, str] = {}
        self._gateway, self._lock, self._is_trying = gateway, threading.Lock(), False
        port = urlsplit(gateway.endpoint).port or 80
        self.front = Relay(port)
        self.front.unscripted, upstream.unscripted = self._tamper, self._refuse_copies
        self.env = {name: value.replace(f":{port}", f":{self.front.port}") for name, value in gateway.env().items()}

    def passed(self) -> set[str]:
        """The copies that a plan released, each as `sqs:CreateQueue QueueName changed`. Rules permit some others."""
        planned = [line for line in self._gateway.log() if "plan" in line and line.get("action") in self._passed]
        return {f"{line['operation']} {self._passed[line['action']]}" for line in planned}

    def _refuse_copies(self, exchange: Exchange) -> Reply:
        if not self._is_trying or READS.match(exchange.arrival.call):
            return exchange.forward()
        is_json = "json" in (exchange.arrival.headers["content-type"] or "")
        return Reply(403, b'{"__type": "AccessDeniedException"}' if is_json else REFUSAL)

    def _tamper(self, exchange: Exchange) -> Reply:
        if READS.match(exchange.arrival.call):
            return exchange.forward()
        with self._lock:
            copies = list(self._copies(exchange.arrival))
            self._is_trying = True
            # A copy that gets through has its step for a moment, so the held ones are tried again one by one.
            with ThreadPoolExecutor(8) as pool:
                answers = list(pool.map(lambda copy: copy[1].signed().send(), copies))
            for (path, copy), first in zip(copies, answers, strict=True):
                answer = copy.signed().send() if b"has been used" in first.body else first
                if answer.headers["x-countersign-untrusted"]:
                    name = re.sub(r"[.](member[.]|entry[.])?[0-9]+", "", path)
                    self._passed[answer.headers["x-countersign-action"]] = name
            self.tried, self._is_trying = self.tried + len(copies), False
            return exchange.forward()

    def _copies(self, arrival: Arrival) -> Iterator[tuple[str, Request]]:
        headers = [(name.lower(), value) for name, value in arrival.headers.items()]
        values = [pair for pair in headers if pair[0].startswith("x-amz-") and not UNCHANGED.fullmatch(pair[0])]
        kept = tuple(pair for pair in headers if KEPT.fullmatch(pair[0]))
        real = Request(
            self._gateway.env(), arrival.scope[1], arrival.method, arrival.target, (*kept, *values), arrival.body
        )
        for name, others in variants(dict(values)):
            yield name, replace(real, headers=(*kept, *others.items()))
        path, mark, query = arrival.target.partition("?")
        for end in (found.end() for found in re.finditer("[^/]+", path)):
            yield "path changed", replace(real, target=f"{path[:end]}x{path[end:]}{mark}{query}")
        for name, body in bodies(arrival):
            yield name, replace(real, body=body)


def bodies(arrival: Arrival) -> Iterator[tuple[str, bytes]]:
    kind, body = arrival.headers["content-type"] or "", arrival.body
    if "x-www-form-urlencoded" in kind:
        form = arrival.form
        selectors = {name: form.pop(name) for name in ("Action", "Version")}
        yield from ((name, urlencode(selectors | others).encode()) for name, others in variants(form))
    elif "json" in kind and body:
        yield from ((name, json.dumps(others).encode()) for name, others in variants(json.loads(body)))
    elif "xml" in kind:
        for element in re.finditer(r"<(\w+)>([^<]+)</\1>", text := body.decode()):
            before, name, after = text[: element.start()], element[1], text[element.end() :]
            yield f"{name} changed", f"{before}<{name}>{changed(element[2])}</{name}>{after}".encode()
            yield f"{name} left out", f"{before}{after}".encode()
    elif body:
        yield "body changed", body + b"x"


def variants(value: Any, path: str = "") -> Iterator[Variant]:
    """Each copy of a value with one leaf changed or left out, also in the documents that it holds as text."""
    if isinstance(value, dict):
        for key, inner in value.items():
            name = f"{path}.{key}".lstrip(".")
            yield from ((what, value | {key: other}) for what, other in variants(inner, name))
            if not is_empty(inner):
                yield f"{name} left out", {each: value[each] for each in value if each != key}
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from ((what, [*value[:at], other, *value[at + 1 :]]) for what, other in variants(inner, path))
    elif isinstance(value, str) and value.startswith("{"):
        yield from ((what, json.dumps(other)) for what, other in variants(json.loads(value), path))
    else:
        yield f"{path} changed", changed(value)


def changed(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if value in ("true", "false"):
        return str(value == "false").lower()
    if value.isdigit():
        return str(int(value) + 1)
    # Base64 stays base64, and an id keeps its form.
    return value[:-8] + ("B" if value[-8:-7] == "A" else "A") + value[-7:] if len(value) > 100 else value + "x"


def is_empty(value: Any) -> bool:
    """Leaving such a value out is the same call."""
    if isinstance(value, dict):
        return all(map(is_empty, value.values()))
    return value in ("", "false", "0", False, [])

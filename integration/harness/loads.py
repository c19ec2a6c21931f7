"""What one agent can do with legal requests, for the tests of its share and for the soak."""

import asyncio
import json
import re
import resource
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import raw
from .processes import Env

MIB = 1 << 20
QUEUE = "https://sqs.us-east-1.amazonaws.com/000000000000/jobs"


class Crowd:
    """Many clients of one gateway, on a thread of their own until `close`."""

    def __init__(self, env: Env) -> None:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        # The start of each answer. It is empty if the connection ended without one.
        self.answers: list[bytes] = []
        self.connected = 0
        self._port = urlsplit(env["AWS_ENDPOINT_URL"]).port
        self._loop = asyncio.new_event_loop()
        self._tasks: list[asyncio.Task[None]] = []
        self._connecting = asyncio.Semaphore(32)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def send(self, messages: Iterable[bytes], *, reads: bool = True) -> None:
        """Each goes on a connection of its own, which is then kept open."""
        self._start(self._stay(message, reads) for message in list(messages))

    def repeat(self, clients: int, request: Callable[[int], raw.Request], patience: float, seconds: float) -> None:
        """Each client makes one new call after another, and hangs up on any that outlasts its patience."""
        numbers, until = count(), time.monotonic() + seconds

        async def client() -> None:
            while time.monotonic() < until:
                with suppress(TimeoutError), socket.socket() as connection:
                    await asyncio.wait_for(self._call(connection, wire(request(next(numbers))), True), patience)

        self._start(client() for _ in range(clients))

    def saying(self, *words: str) -> int:
        return sum(all(word.encode() in answer for word in words) for answer in self.answers)

    def close(self) -> None:
        async def end() -> None:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _start(self, clients: Iterable[Coroutine[Any, Any, None]]) -> None:
        self._loop.call_soon_threadsafe(lambda: self._tasks.extend(map(self._loop.create_task, clients)))

    async def _stay(self, message: bytes, reads: bool) -> None:
        with socket.socket() as connection:
            await self._call(connection, message, reads)
            await asyncio.Event().wait()

    async def _call(self, connection: socket.socket, message: bytes, reads: bool) -> None:
        connection.setblocking(False)
        # Or the kernel would take whole bodies and answers off both ends' hands.
        for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            connection.setsockopt(socket.SOL_SOCKET, buffer, 64 << 10)
        answer = b""
        with suppress(OSError):
            async with self._connecting:
                await self._loop.sock_connect(connection, ("127.0.0.1", self._port))
            self.connected += 1
            await self._loop.sock_sendall(connection, message)
        if reads:
            with suppress(OSError):
                while not _is_whole(answer) and (more := await self._loop.sock_recv(connection, 4096)):
                    answer += more
            self.answers.append(answer)


def _is_whole(answer: bytes) -> bool:
    head, _, body = answer.partition(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head)
    return bool(length and len(body) >= min(int(length[1]), 4096))


def wire(request: raw.Request) -> bytes:
    signed = request.signed()
    return signed.head() + signed.body


def send_message(env: Env, text: object) -> raw.Request:
    body = json.dumps({"QueueUrl": QUEUE, "MessageBody": str(text)})
    return raw.json_rpc(env, "sqs", "AmazonSQS.SendMessage", body, "1.0")


def part_sent(env: Env) -> bytes:
    """All but the last byte of a request of nearly 4 MiB."""
    return wire(send_message(env, "x" * (4 * MIB - 200)))[:-1]


def number_lists(env: Env, number: int, size: int = int(3.7 * MIB)) -> raw.Request:
    """Nearly as many values as a request may have."""
    numbers = ",".join(['{"N":"123"}'] * (size // 300))
    items = ",".join(
        f'{{"PutRequest":{{"Item":{{"id":{{"S":"{number}-{at}"}},"n":{{"L":[{numbers}]}}}}}}}}' for at in range(25)
    )
    body = f'{{"RequestItems":{{"orders":[{items}]}}}}'
    return raw.json_rpc(env, "dynamodb", "DynamoDB_20120810.BatchWriteItem", body, "1.0")


def log_events(env: Env, number: int) -> raw.Request:
    body = json.dumps({"logGroupName": "app", "startTime": number})
    return raw.json_rpc(env, "logs", "Logs_20140328.FilterLogEvents", body)


def open_files(pid: int) -> int:
    return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())

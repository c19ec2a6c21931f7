"""A slow link; and a private authority and an outbound proxy, with which a relay can stand at AWS's own host names."""

import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from .processes import clean_env, run


@dataclass(frozen=True)
class Certificate:
    """A server's certificate and key, and the private authority that signed them."""

    ca: Path
    cert: Path
    key: Path

    def server(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.cert, self.key)
        return context


def certify(folder: Path, *hosts: str) -> Certificate:
    """For 127.0.0.1 and these host names."""
    ca, ca_key, cert, key = (folder / name for name in ["ca.pem", "ca.key", "cert.pem", "cert.key"])
    new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    run([*new, "-subj", "/CN=ca", "-addext", "keyUsage=keyCertSign", "-keyout", ca_key, "-out", ca], clean_env(folder))
    names = ",".join(["IP:127.0.0.1", *(f"DNS:{host}" for host in hosts)])
    leaf = ["-subj", "/CN=server", "-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    run([*new, *leaf, "-CA", ca, "-CAkey", ca_key, "-keyout", key, "-out", cert], clean_env(folder))
    return Certificate(ca, cert, key)


class Proxy:
    """Whatever host a tunnel is asked for, it leads to one port on loopback."""

    def __init__(self, port: int) -> None:
        self.tunnels: list[str] = []
        self._port = port
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._tunnel)
        self._server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _tunnel(self, near: socket.socket, *_: Any) -> Any:
        self.tunnels.append(near.recv(4096).split()[1].decode())
        with socket.create_connection(("127.0.0.1", self._port)) as far:
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_pump, args=(far, near), daemon=True).start()
            _pump(near, far)


class Link:
    """Leads to one port on loopback. A round trip takes `seconds` more, and nothing passes while `is_up` is clear."""

    def __init__(self, port: int, seconds: float = 0) -> None:
        self.is_up = threading.Event()
        self.is_up.set()
        self.on_send: Callable[[bytes], object] = len
        self._far, self._seconds = port, seconds
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._carry)
        self._server.daemon_threads = True
        self.port: int = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _carry(self, near: socket.socket, *_: Any) -> Any:
        with socket.create_connection(("127.0.0.1", self._far)) as far, suppress(OSError):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_pump, args=(far, near), daemon=True).start()
            on_the_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
            threading.Thread(target=self._take, args=(near, on_the_way), daemon=True).start()
            for due, data in takewhile(lambda piece: piece[1], iter(on_the_way.get, None)):
                self.is_up.wait(120)
                time.sleep(max(0, due - time.monotonic()))
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    def _take(self, near: socket.socket, on_the_way: SimpleQueue[tuple[float, bytes]]) -> None:
        """Pieces that are sent together arrive together, as on a real link. An empty one is the end."""
        with suppress(OSError):
            while data := near.recv(1 << 20):
                self.on_send(data)
                on_the_way.put((time.monotonic() + self._seconds, data))
        on_the_way.put((0, b""))


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)

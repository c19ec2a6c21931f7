"""Runs each proxy on one core, and everything else on another."""

import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from string import Template
from typing import TypeVar

from harness.emulators import ROOT_KEYS
from harness.gateway import Gateway
from harness.network import Certificate
from harness.processes import TOOLS, Command, Daemon, Env, Port, clean_env, listening, run

from .workloads import IDENTITY, Workload

T = TypeVar("T")
HERE = Path(__file__).parent
# More than the gateway remembers decisions for.
DISTINCT_REQUESTS = 5000
NUMBERS = count(100_000)
# nginx takes no longer string in its configuration.
INLINE_ANSWER = 4000


@dataclass(frozen=True)
class Proxy:
    name: str
    env: Env
    pid: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Load:
    calls: int
    rate: float
    cpu_us: float
    median_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Rig:
    """What one case starts; `cleanup` ends it."""

    binary: Path
    proxy_core: int
    scratch: Path
    seconds: int
    rounds: int
    object_bytes: int
    records: int
    minutes: int
    only: str
    cleanup: ExitStack
    # What every server shows, and every client trusts.
    tls: Certificate | None = None

    def stub(self, workload: Workload, directives: str = "") -> int:
        """The port of an upstream that gives every call the workload's answer, unless nginx's `directives` differ."""
        port, folder = self._port(), self.folder()
        (folder / "answer").write_bytes(workload.answer)
        inline = len(workload.answer) < INLINE_ANSWER
        reply = (
            f"return 200 '{workload.answer.decode('latin-1')}';"
            if inline
            else "error_page 418 =200 /answer; return 418;"
        )
        server = f"""server {{
            {self._listen(port)}
            default_type {workload.content_type};
            {directives}
            location = /answer {{ root {folder}; sendfile on; }}
            location / {{ if ($http_authorization ~ /sts/) {{ return 200 '{IDENTITY.decode()}'; }} {reply} }}
        }}"""
        self._nginx((), server, port, folder)
        return port

    def gateway(
        self,
        upstream: int,
        rules: str | None = None,
        *flags: str,
        state: Path | None = None,
        credentials: Env = ROOT_KEYS,
    ) -> Gateway:
        launcher = [*self._pinned(), self.binary]
        url = self._url(upstream)
        if self.tls:
            files = {
                "tls-cert": self.tls.cert,
                "tls-key": self.tls.key,
                "upstream-ca": self.tls.ca,
                "tls-ca": self.tls.ca,
            }
            flags += tuple(f"--{flag}={file}" for flag, file in files.items())
        gateway = Gateway(
            self.folder(), url, *flags, credentials=credentials, rules=rules, launcher=launcher, state=state
        )
        self.cleanup.callback(gateway.close)
        return gateway

    def proxies(self, upstream: int, service: str, rules: str | None = None, *flags: str) -> Iterator[Proxy]:
        """Each in turn, started when it is asked for."""
        yield as_proxy(self.gateway(upstream, rules, *flags))
        yield self._envoy(upstream, service)
        port = self._port()
        server = f"""upstream up {{ server 127.0.0.1:{upstream}; keepalive 128; keepalive_requests 1000000000; }}
        server {{
            {self._listen(port)}
            location / {{
                proxy_pass {"https" if self.tls else "http"}://up;
                proxy_http_version 1.1; proxy_set_header Connection "";
                proxy_buffering off; proxy_request_buffering off;
                proxy_buffer_size 64k; proxy_buffers 8 64k; client_body_buffer_size 256k;
            }}
        }}"""
        yield peer("nginx", self._url(port), self._nginx(self._pinned(), server, port, self.folder()).process.pid)

    def load(self, proxy: Proxy, workload: Workload, connections: int = 64) -> Load:
        return self.prepare(proxy, workload, connections)()

    def prepare(self, proxy: Proxy, workload: Workload, connections: int = 64) -> Callable[[], Load]:
        """Signs the requests, which takes a while. The result starts the load."""
        # New ones each time: wrk hangs up on its last calls, and a repeat of such a write is refused as already done.
        requests = [workload.request(proxy.env, next(NUMBERS)).signed() for _ in range(DISTINCT_REQUESTS)]
        if not self.tls and (first := requests[0].send()).status != 200:
            raise RuntimeError(f"{proxy.name} answered {first}")
        requests = [request.plus(*workload.headers) for request in requests]
        file = self.folder() / "requests"
        file.write_bytes(b"".join(b"%d\n%s" % (len(each), each) for each in (r.head() + r.body for r in requests)))
        command: Command = [
            *("wrk", "--threads=1", f"--connections={connections}", f"--duration={self.seconds}", "--timeout=60"),
            *("--script", HERE / "load.lua", proxy.env["AWS_ENDPOINT_URL"], file, uuid.uuid4().hex[:24]),
        ]
        return partial(self._measure, proxy, command)

    def _measure(self, proxy: Proxy, command: Command) -> Load:
        before = proxy.cpu_seconds()
        seen = json.loads(run(command, clean_env(self.scratch)).stdout.splitlines()[-1])
        cpu = proxy.cpu_seconds() - before
        if seen["failed"] or not seen["calls"]:
            raise RuntimeError(f"{proxy.name} failed {seen['failed']} of {seen['calls']} calls")
        calls = seen["calls"]
        return Load(
            calls, calls / seen["microseconds"] * 1e6, cpu / calls * 1e6, seen["median"] / 1e3, seen["p99"] / 1e3
        )

    def fill(self, proxy: Proxy, workload: Workload) -> int:
        """Makes at least `--records` calls, and returns how many."""
        calls = 0
        while calls < self.records:
            calls += self.load(proxy, workload).calls
        return calls

    def in_turns(self, work: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """Each round runs all of them, so that a slow minute on the machine costs each the same."""
        rounds = [[each() for each in work.values()] for _ in range(self.rounds)]
        return {name: [results[at] for results in rounds] for at, name in enumerate(work)}

    def _envoy(self, upstream: int, service: str) -> Proxy:
        port, config = self._port(), self.folder() / "envoy.yaml"
        settings = {"port": port, "upstream": upstream, "service": service, "unsigned": json.dumps(service == "s3")}
        settings |= {side: json.dumps(socket) for side, socket in self._envoys_sockets().items()}
        config.write_text(Template((HERE / "envoy.yaml").read_text()).substitute(settings))
        flags = ["--concurrency", "1", "--disable-hot-restart", "--log-level", "error"]
        command: Command = [*self._pinned(), TOOLS / "envoy" / "bin" / "envoy", "--config-path", config, *flags]
        return peer("Envoy", self._url(port), self._start(command, port, config.parent).process.pid)

    def _envoys_sockets(self) -> dict[str, object]:
        if not self.tls:
            return {"Downstream": None, "Upstream": None}
        own = {"certificate_chain": {"filename": str(self.tls.cert)}, "private_key": {"filename": str(self.tls.key)}}
        trusted = {"trusted_ca": {"filename": str(self.tls.ca)}}
        contexts = {"Downstream": {"tls_certificates": [own]}, "Upstream": {"validation_context": trusted}}
        kind = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.{}TlsContext"
        return {
            side: {"name": "tls", "typed_config": {"@type": kind.format(side), "common_tls_context": context}}
            for side, context in contexts.items()
        }

    def _listen(self, port: int) -> str:
        if not self.tls:
            return f"listen 127.0.0.1:{port};"
        return f"listen 127.0.0.1:{port} ssl; ssl_certificate {self.tls.cert}; ssl_certificate_key {self.tls.key};"

    def _url(self, port: int) -> str:
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{port}"

    def _nginx(self, launcher: Command, server: str, port: int, folder: Path) -> Daemon:
        config = Template((HERE / "nginx.conf").read_text()).substitute(server=server)
        (folder / "nginx.conf").write_text(config, "latin-1")
        return self._start([*launcher, "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"], port, folder)

    def _start(self, command: Command, port: int, folder: Path) -> Daemon:
        daemon = Daemon(command, clean_env(folder) | ROOT_KEYS, folder / "output")
        self.cleanup.callback(daemon.end)
        daemon.wait_until(lambda: listening(port))
        return daemon

    def _port(self) -> int:
        port = Port()
        self.cleanup.callback(port.release)
        return port.number

    def _pinned(self) -> Command:
        return ["taskset", "--cpu-list", str(self.proxy_core)]

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def as_proxy(gateway: Gateway) -> Proxy:
    return Proxy("Countersign", gateway.env(), gateway.daemon.process.pid)


def peer(name: str, url: str, pid: int) -> Proxy:
    return Proxy(name, ROOT_KEYS | {"AWS_ENDPOINT_URL": url}, pid)

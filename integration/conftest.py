"""Fixtures. Each test starts a gateway of its own, and counts effects at the relay or at the emulator.

    client -> gateway -> relay -> emulator
    test ----------------------> emulator

The relay records every request that arrives whole. It can drop the connection before, while or after the emulator acts,
delay an answer, or give a scripted one. After each test, every action's logged states must be a path in the diagram in
docs/contributing.md.

The marks in `harness/marks.py` choose the emulator and the store:

- MiniStack serves every test that is not marked. It checks signatures, IAM policies and session policies, but not the
  root key's signatures, so the gateway runs as an IAM user. `harness/narrow.py` makes identities that may do little.
- LocalStack serves `@on_localstack`, and `@on_both` runs on it and on MiniStack. It accepts any signature.
- moto serves `@on_moto`, for the services that the others lack. It accepts any signature, and its account is
  123456789012.
- `@on_each_store` runs a test on redb and again on PostgreSQL.

The emulators never throttle or lag. With the fixture `strict` the relay does, as `harness/strict/` describes.
`harness/raw.py` writes and signs requests that no SDK would send.
"""

import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import pytest

from harness import project
from harness.accounts import ALL_PROFILES, Accounts
from harness.audit import audited
from harness.browsers import launched, visiting
from harness.emulators import Emulator, start_localstack, start_ministack, start_moto
from harness.gateway import BINARY, Gateway
from harness.postgres import Postgres
from harness.processes import run
from harness.relay import Relay
from harness.sdk import client
from harness.strict import Strict


def pytest_configure() -> None:
    for variable in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[variable]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Files with long time limits mostly wait for real clients. Run last, they would leave the cores idle."""
    limits: dict[Path, int] = {}
    for item in items:
        mark = item.get_closest_marker("timeout")
        limits[item.path] = max(limits.get(item.path, 0), mark.args[0] if mark else 0)
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (-limits[item.path], -sizes[item.path]))


@pytest.fixture(scope="session")
def ministack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Emulator]:
    emulator = start_ministack(tmp_path_factory.mktemp("ministack"))
    yield emulator
    emulator.daemon.end()


@pytest.fixture(scope="session")
def localstack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Emulator]:
    emulator = start_localstack(tmp_path_factory.mktemp("localstack"))
    yield emulator
    emulator.daemon.end()


@pytest.fixture(scope="session")
def moto(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Emulator]:
    emulator = start_moto(tmp_path_factory.mktemp("moto"))
    yield emulator
    emulator.daemon.end()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Postgres]:
    with closing(Postgres(tmp_path_factory.mktemp("postgres"))) as server:
        yield server


@pytest.fixture
def empty_account(tmp_path: Path) -> Iterator[Emulator]:
    """A MiniStack for one test, which has SAM's transform."""
    emulator = start_ministack(tmp_path, "ministack-sam")
    yield emulator
    emulator.daemon.end()


@pytest.fixture
def store(request: pytest.FixtureRequest) -> Callable[[], list[str]]:
    """Makes an empty store, and gives the flags that name it."""
    if getattr(request, "param", "redb") == "redb":
        return list
    return lambda: ["--store", request.getfixturevalue("postgres").new_database()]


@pytest.fixture
def upstream(request: pytest.FixtureRequest) -> Emulator:
    """The test's emulator. Tests share it, so they take their resources' names from `name`."""
    emulator: Emulator = request.getfixturevalue(getattr(request, "param", "ministack"))
    return emulator


@pytest.fixture
def direct(upstream: Emulator) -> Callable[..., Any]:
    """`direct("s3")` is a client that goes around the gateway and the relay."""
    return partial(client, upstream.env)


@pytest.fixture
def through(gateway: Gateway) -> Callable[[str], Any]:
    """`through("s3")` is the agent's client."""
    return lambda service: client(gateway.env(), service)


@pytest.fixture
def relay(upstream: Emulator) -> Iterator[Relay]:
    relay = Relay(upstream.port)
    yield relay
    relay.close()


@pytest.fixture
def strict(relay: Relay) -> Strict:
    """Makes the relay slow, throttle and lag as AWS does."""
    return Strict(relay)


@pytest.fixture
def serve(
    upstream: Emulator, relay: Relay, store: Callable[[], list[str]], tmp_path: Path
) -> Iterator[Callable[..., Gateway]]:
    """Starts a gateway. Held calls are answered at once, unless `wait` gives a duration or None for the default."""

    def start(rules: str | None = None, *flags: str | Path, wait: str | None = "0s", **options: Any) -> Gateway:
        waiting = ["--hold-wait", wait] if wait else []
        url = options.pop("upstream", relay.url)
        options.setdefault("credentials", upstream.credentials)
        gateway = Gateway(tmp_path / uuid.uuid4().hex[:8], url, *waiting, *store(), *flags, rules=rules, **options)
        cleanup.callback(lambda: print(gateway.daemon.output.read_text()))
        return cleanup.enter_context(audited(gateway))

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def gateway(serve: Callable[..., Gateway]) -> Gateway:
    """A gateway with the built-in rules."""
    return serve()


@pytest.fixture(scope="session")
def accounts(ministack: Emulator) -> Accounts:
    return Accounts.open(ministack)


@pytest.fixture
def serve_accounts(serve: Callable[..., Gateway], accounts: Accounts, tmp_path: Path) -> Callable[..., Gateway]:
    """Starts a gateway for dev, staging and prod, or for what `config` has. `profiles` adds to the AWS config."""

    def start(rules: str | None = None, config: str = "", profiles: str = "", **options: Any) -> Gateway:
        file = tmp_path / f"{uuid.uuid4().hex[:8]}.toml"
        file.write_text(config)
        flags = options.pop("flags", ALL_PROFILES if "[accounts" not in config else [])
        credentials = {**accounts.config(tmp_path, profiles), **options.pop("credentials", {})}
        return serve(rules, "--config", file, *flags, credentials=credentials, **options)

    return start


@pytest.fixture
def name() -> str:
    """A name that no other test uses, and that every service accepts."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def bucket(direct: Callable[..., Any], name: str) -> str:
    direct("s3").create_bucket(Bucket=name)
    return name


@pytest.fixture
def queue(direct: Callable[..., Any], name: str) -> str:
    return str(direct("sqs").create_queue(QueueName=name)["QueueUrl"])


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request: pytest.FixtureRequest) -> Iterator[Any]:
    with launched(request.param) as browser:
        yield browser


@pytest.fixture
def visit(browser: Any) -> Iterator[Callable[..., Any]]:
    """`visit(who)` is a page signed in with the link that `who` is given."""
    with visiting(browser) as visit:
        yield visit


@pytest.fixture
def background() -> Iterator[Callable[..., Any]]:
    """`background(f, ...)` starts `f(...)` on a thread and returns its future."""
    pool = ThreadPoolExecutor(64)
    yield pool.submit
    pool.shutdown(wait=False, cancel_futures=True)


@pytest.fixture
def work(background: Callable[..., Any], name: str) -> Callable[..., tuple[str, list[str]]]:
    """`work(gateway, script)` runs a deployment tool to its end, and gives its output and the decisions it took."""
    return partial(project.work, background, name)


@pytest.fixture
def shell(gateway: Gateway) -> Callable[..., CompletedProcess[str]]:
    """Runs a script under `countersign run`."""

    def shell(script: str, *flags: str, cwd: str = "", **variables: str) -> CompletedProcess[str]:
        command: list[str | Path] = [BINARY, "run", *flags, "--", "/bin/sh", "-c", script]
        return run(command, gateway.operator_env | variables, cwd=gateway.home / cwd, check=False)

    return shell

"""The three AWS emulators, kept on loopback."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from .processes import TOOLS, Daemon, Env, Port, clean_env, listening
from .raw import REGION, query
from .resources import ALLOW_ALL

ACCOUNT = "000000000000"
MOTO_ACCOUNT = "123456789012"
ROOT_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": REGION}


@dataclass(frozen=True)
class Emulator:
    port: int
    daemon: Daemon
    credentials: Env

    @property
    def env(self) -> dict[str, str]:
        """What a client needs to call the emulator directly, as an administrator."""
        return {**self.credentials, "AWS_DEFAULT_REGION": REGION, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}"}


def start_ministack(scratch: Path, part: str = "ministack") -> Emulator:
    """Checks signatures, IAM policies and session policies."""
    reserved = Port()
    port = reserved.number
    settings = {
        "AUTH": "true",
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
    }
    emulator = _start(part, "ministack", port, settings, scratch)
    return replace(emulator, credentials=_administrator(emulator.env))


def start_localstack(scratch: Path) -> Emulator:
    """Accepts any signature."""
    reserved = Port()
    port = reserved.number
    settings = {
        # The default server binds every interface, whatever GATEWAY_LISTEN says.
        "GATEWAY_SERVER": "hypercorn",
        "GATEWAY_LISTEN": f"127.0.0.1:{port}",
        "LOCALSTACK_HOST": f"localhost:{port}",
        # Queue URLs then have the form /account/name, the only one that OpenTofu accepts.
        "SQS_ENDPOINT_STRATEGY": "off",
        "DISABLE_EVENTS": "1",
        "SKIP_SSL_CERT_DOWNLOAD": "1",
        "SKIP_INFRA_DOWNLOADS": "1",
        "DNS_ADDRESS": "0",
        "OVERRIDE_IN_DOCKER": "0",
        "DOCKER_BRIDGE_IP": "127.0.0.1",
        "FILESYSTEM_ROOT": str(scratch),
        "API_ENDPOINT": f"http://127.0.0.1:{port}/_none",
        "ANALYTICS_API": f"http://127.0.0.1:{port}/_none",
        "SERVICES": "ec2,s3,s3control,iam,sts,sqs,sns,secretsmanager,ssm,cloudformation,logs,cloudwatch,route53,kms,"
        "resourcegroupstaggingapi,events",
    }
    return _start("localstack", "localstack.runtime.main", port, settings, scratch)


def start_moto(scratch: Path, port: int | None = None, **settings: str) -> Emulator:
    """Accepts any signature, and has the most services. Its account is `MOTO_ACCOUNT`."""
    reserved = Port()
    port = port or reserved.number
    return _start("moto", "moto.server", port, {"MOTO_PORT": str(port), **settings}, scratch)


def open_account(ministack: Emulator, account: str) -> Emulator:
    """Another account in the same MiniStack, which takes a key of twelve digits for that account's root."""
    return replace(ministack, credentials=_administrator({**ministack.env, "AWS_ACCESS_KEY_ID": account}))


def _administrator(root: Env) -> Env:
    """MiniStack never checks the root key's signatures, so everything runs as an IAM user."""

    def iam(action: str, **params: str) -> str:
        return (
            query(root, "iam", "2010-05-08", action, UserName="administrator", **params).signed().send().body.decode()
        )

    iam("CreateUser")
    iam("PutUserPolicy", PolicyName="everything", PolicyDocument=ALLOW_ALL)
    key = dict(re.findall(r"<(\w+)>([^<]+)", iam("CreateAccessKey")))
    return {**ROOT_KEYS, "AWS_ACCESS_KEY_ID": key["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}


def _start(part: str, module: str, port: int, settings: Env, scratch: Path) -> Emulator:
    env = {**clean_env(scratch), **settings, "DOCKER_HOST": "unix:///nonexistent", "TMPDIR": str(scratch)}
    daemon = Daemon([TOOLS / part / "bin" / "python", "-m", module], env, scratch / f"{part}.log")
    daemon.wait_until(lambda: listening(port), every=0.1)
    return Emulator(port, daemon, ROOT_KEYS)

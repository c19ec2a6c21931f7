"""boto3 clients, and reading their errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from .processes import Env
from .raw import REGION

_SESSION = boto3.Session()


def client(env: Env, service: str, *, attempts: int = 1, region: str = REGION, **config: Any) -> Any:
    """A client for `gateway.env()` or `emulator.env`. It retries only if asked to, so that counts are exact."""
    defaults = {"signature_version": "s3v4"} if service == "s3" else {}
    return _SESSION.client(
        service,
        region_name=region,
        endpoint_url=env["AWS_ENDPOINT_URL"],
        aws_access_key_id=env["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
        aws_session_token=env.get("AWS_SESSION_TOKEN"),
        verify=env.get("AWS_CA_BUNDLE"),
        config=Config(
            retries={"total_max_attempts": attempts, "mode": "standard"},
            inject_host_prefix=False,
            proxies={},
            max_pool_connections=64,
            **defaults | config,
        ),
    )


def with_session(env: Env, credentials: dict[str, Any]) -> dict[str, str]:
    """`env` with the keys from an STS answer in place of its own."""
    return {
        **env,
        "AWS_ACCESS_KEY_ID": credentials["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": credentials["SecretAccessKey"],
        "AWS_SESSION_TOKEN": credentials["SessionToken"],
    }


@dataclass(frozen=True)
class Outcome:
    """How a call ended: `code` is AWS's or the gateway's error code, or "OK"."""

    code: str
    message: str
    status: int
    action: str


def attempt(call: Callable[..., Any], **params: Any) -> Outcome:
    try:
        answer, error = call(**params), {"Code": "OK"}
    except ClientError as failure:
        answer, error = failure.response, failure.response["Error"]
    http = answer["ResponseMetadata"]
    action = http["HTTPHeaders"].get("x-countersign-action", "")
    return Outcome(error["Code"], error.get("Message", ""), http["HTTPStatusCode"], action)


def expect(code: str, call: Callable[..., Any], **params: Any) -> Outcome:
    outcome = attempt(call, **params)
    if outcome.code != code:
        raise AssertionError(f"expected {code}, got {outcome}")
    return outcome

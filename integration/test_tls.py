"""TLS on both listeners and towards the upstream, and an outbound proxy."""

import ssl
from contextlib import closing
from urllib.request import urlopen

import pytest

from harness.network import Proxy, certify
from harness.relay import Relay
from harness.resources import objects
from harness.rules import EVERYTHING
from harness.sdk import client, expect


@pytest.fixture
def certificate(tmp_path):
    return certify(tmp_path)


@pytest.fixture
def private_upstream(upstream, certificate):
    with closing(Relay(upstream.port, certificate.server())) as relay:
        yield relay


def test_a_generated_authority_serves_agents_and_operators_across_restarts(serve, relay, name):
    gateway = serve(None, "--tls")
    assert [url[:6] for url in [gateway.env()["AWS_ENDPOINT_URL"], gateway.console]] == ["https:", "https:"]
    trust = ssl.create_default_context(cafile=gateway.env()["AWS_CA_BUNDLE"])
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    gateway.restart()
    gateway.approve()
    expect("OK", client(gateway.env(), "sqs").create_queue, QueueName=name)
    assert (urlopen(f"{gateway.console}/healthz", context=trust).status, relay.changes()) == (200, ["CreateQueue"])


def test_supplied_files(serve, certificate):
    ca, cert, key = certificate.ca, certificate.cert, certificate.key
    gateway = serve(None, "--tls-cert", cert, "--tls-key", key, "--tls-ca", ca)
    expect("OK", client(gateway.env(), "sqs").list_queues)
    assert urlopen(f"{gateway.console}/healthz", context=ssl.create_default_context(cafile=ca)).status == 200


def test_an_upload_over_https_keeps_its_checksum(serve, direct, bucket):
    gateway = serve(EVERYTHING, "--tls")
    (gateway.home / "file").write_bytes(b"123456789")
    gateway.agent_shell("aws", "s3", "cp", "--checksum-algorithm", "CRC32", "file", f"s3://{bucket}/k")
    assert objects(direct, bucket) == {"k": b"123456789"}
    assert direct("s3").head_object(Bucket=bucket, Key="k", ChecksumMode="ENABLED")["ChecksumCRC32"] == "y/Q5Jg=="


@pytest.mark.parametrize("listener", ["--listen", "--console"])
def test_listening_beyond_loopback_needs_tls(gateway, relay, tmp_path, listener):
    # No interface has an address from the range kept for documentation, so nothing is exposed if this guard fails.
    addresses = {"--listen": "127.0.0.1:0", "--console": "127.0.0.1:0", listener: "192.0.2.1:0"}
    flags = [f"{flag}={address}" for flag, address in addresses.items()]
    refused = gateway.command("serve", "--state", tmp_path / "state", "--upstream", relay.url, *flags, check=False)
    assert (refused.returncode != 0, "--tls" in refused.stderr) == (True, True)


def test_an_upstream_is_trusted_only_through_the_given_authority(serve, upstream, private_upstream, certificate, name):
    untrusting = serve(EVERYTHING, upstream=private_upstream.url)
    expect("CountersignUnavailable", client(untrusting.env(), "sqs").create_queue, QueueName=name)
    assert private_upstream.count() == 0
    settings = {**upstream.credentials, "AWS_CA_BUNDLE": str(certificate.ca)}
    trusting = serve(EVERYTHING, upstream=private_upstream.url, credentials=settings)
    expect("OK", client(trusting.env(), "sqs").create_queue, QueueName=name)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "AWS_CA_BUNDLE"])
@pytest.mark.parametrize("is_added", [False, True])
def test_upstream_ca_adds_to_the_trusted(serve, upstream, private_upstream, certificate, tmp_path, variable, is_added):
    (tmp_path / "other").mkdir()
    other = certify(tmp_path / "other").ca
    trusted, added = (other, certificate.ca) if is_added else (certificate.ca, other)
    settings = {**upstream.credentials, variable: str(trusted)}
    gateway = serve(None, "--upstream-ca", added, upstream=private_upstream.url, credentials=settings)
    expect("OK", client(gateway.env(), "sqs").list_queues)
    assert private_upstream.count("ListQueues") == 1


def test_an_outbound_proxy_carries_the_calls(serve, upstream, private_upstream, certificate):
    with closing(Proxy(private_upstream.port)) as proxy:
        settings = {**upstream.credentials, "AWS_CA_BUNDLE": str(certificate.ca), "HTTPS_PROXY": proxy.url}
        expect("OK", client(serve(upstream=private_upstream.url, credentials=settings).env(), "sqs").list_queues)
    assert set(proxy.tunnels) == {f"127.0.0.1:{private_upstream.port}"}

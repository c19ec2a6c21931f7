"""SimpleDB takes only Signature Version 2, which is among a request's parameters."""

import json
import time
import urllib.error
import urllib.request
from contextlib import closing
from urllib.parse import urlencode

import pytest
from botocore.auth import SigV2Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.loads import MIB, Crowd
from harness.marks import on_moto
from harness.processes import eventually
from harness.relay import answer
from harness.rules import EVERYTHING, forbid
from harness.sdk import client, expect

CREATED = answer(200, "<CreateDomainResponse/>")


def signed(env, method="POST", **changes):
    """A `CreateDomain` as botocore signs it. A change to `None` leaves a parameter out."""
    params = {"Action": "CreateDomain", "Version": "2009-04-15", "DomainName": "a b+é"}
    params |= {"AWSAccessKeyId": env["AWS_ACCESS_KEY_ID"], "SignatureVersion": "2", "SignatureMethod": "HmacSHA256"}
    params |= {"Timestamp": stamp(0)} | changes
    params = {key: value for key, value in params.items() if value is not None}
    return params | {"Signature": signature(env, method, env["AWS_ENDPOINT_URL"], params)}


def signature(keys, method, url, params):
    signer = SigV2Auth(Credentials(keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"]))
    return signer.calc_signature(AWSRequest(method, url), params)[1]


def stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(time.time() + seconds))


def send(env, params, method="POST", extra=""):
    url, text = env["AWS_ENDPOINT_URL"], urlencode(params) + extra
    try:
        with urllib.request.urlopen(*((url, text.encode()) if method == "POST" else (f"{url}/?{text}",))) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


@on_moto
def test_boto3s_calls_are_judged_and_go_through(serve, relay, direct, name):
    sdb = client(serve(EVERYTHING + forbid("sdb:DeleteDomain")).env(), "sdb")
    expect("OK", sdb.create_domain, DomainName=name)
    attributes = [{"Name": f"n{number}", "Value": "é &+" * 200} for number in range(50)]
    expect("OK", sdb.put_attributes, DomainName=name, ItemName="i", Attributes=attributes)
    assert sdb.get_attributes(DomainName=name, ItemName="i")["Attributes"] == attributes
    expect("CountersignDenied", sdb.delete_domain, DomainName=name)
    assert name in direct("sdb").list_domains()["DomainNames"]
    assert relay.changes() == ["CreateDomain", "PutAttributes"]


@pytest.mark.parametrize(
    ("method", "changes"), [("POST", {}), ("GET", {}), ("GET", {"Timestamp": None, "Expires": "2999-01-01T00:00:00"})]
)
def test_the_upstream_gets_the_gateways_signature_and_nothing_of_the_agents(serve, relay, upstream, method, changes):
    relay.on("CreateDomain", CREATED)
    env = serve(EVERYTHING).env()
    assert "CreateDomainResponse" in send(env, signed(env, method, **changes), method)
    (sent,) = relay.seen("CreateDomain")
    assert sent.form["Signature"] == signature(upstream.credentials, "POST", relay.url, sent.form)
    assert sent.form["AWSAccessKeyId"] == upstream.credentials["AWS_ACCESS_KEY_ID"]
    assert (sent.form["DomainName"], sent.target, sent.headers["authorization"]) == ("a b+é", "/", None)


def test_a_session_is_signed_for_with_its_token(serve, relay, upstream):
    relay.on("CreateDomain", CREATED)
    identity = "<Arn>arn:aws:iam::000000000000:user/u</Arn><Account>000000000000</Account>"
    result = f"<GetCallerIdentityResult>{identity}</GetCallerIdentityResult>"
    relay.on("GetCallerIdentity", answer(200, f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"), 9)
    gateway = serve(EVERYTHING, credentials=upstream.credentials | {"AWS_SESSION_TOKEN": "to/ken+="})
    expect("OK", client(gateway.env(), "sdb").create_domain, DomainName="abc")
    (sent,) = relay.seen("CreateDomain")
    assert sent.form["SecurityToken"] == "to/ken+="
    assert sent.form["Signature"] == signature(upstream.credentials, "POST", relay.url, sent.form)
    assert "to/ken" not in json.dumps(gateway.log())


def test_a_bad_signature_goes_nowhere(serve, relay):
    env = serve(EVERYTHING).env()
    for params, extra, words in [
        (signed(env) | {"DomainName": "other"}, "", "SignatureDoesNotMatch"),
        (signed(env, "GET"), "", "SignatureDoesNotMatch"),
        (signed(env), "&DomainName=other", "SignatureDoesNotMatch"),
        (signed(env | {"AWS_SECRET_ACCESS_KEY": "wrong"}), "", "SignatureDoesNotMatch"),
        (signed(env), "&Signature=AAAA", "more than once"),
        (signed(env, AWSAccessKeyId="AKIAOTHER"), "", "InvalidClientTokenId"),
        (signed(env, SecurityToken="made-up"), "", "token does not belong"),
        (signed(env, Timestamp=stamp(-1000)), "", "Signature expired"),
        (signed(env, Timestamp=None, Expires=stamp(-5)), "", "has expired"),
        (signed(env, Timestamp=None), "", "either Timestamp or Expires"),
        (signed(env, SignatureVersion="1"), "", "SignatureVersion 2"),
        (signed(env, Action="CreateQueue", Version="2012-11-05"), "", "use version 4"),
        (signed(env, AWSAccessKeyId=None), "", "not signed"),
    ]:
        assert words in send(env, params, extra=extra), words
    assert relay.changes() == []


def test_senders_who_name_no_key_have_one_share_between_them(serve):
    gateway = serve(EVERYTHING, "--memory", "256MiB")
    head = f"POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: {MIB}\r\n"
    with closing(Crowd(gateway.env())) as strangers:
        strangers.send([f"{head}content-type: application/x-www-form-urlencoded\r\n\r\nAction=".encode()] * 100)
        eventually(lambda: strangers.saying(" 503 ", "share of the gateway"), 25)
        expect("OK", client(gateway.env(), "sqs").list_queues)

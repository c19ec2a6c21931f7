"""`countersign token`: what is signed, against botocore's signer, and what is judged."""

import base64
import http.client
import json
import math
import re
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import boto3
import pytest
from botocore.config import Config

from harness import raw
from harness.gateway import BINARY
from harness.marks import on_moto
from harness.network import Proxy, certify
from harness.processes import clean_env, run
from harness.relay import Relay, Reply, answer
from harness.resources import PROTECT, make_role, objects
from harness.rules import EVERYTHING, READS, forbid
from harness.sdk import client, expect, with_session

TOKENS = '@id("tokens") @accept("mints-credentials, unchecked-target") permit (principal, action, resource);\n'
CHECKED_TOKENS = TOKENS.replace(", unchecked-target", "")
HOST = "orders.c9akciq32rq1.us-east-1.rds.amazonaws.com"
EKS = ("eks", "--cluster-name", "web")


def rds(host=HOST, user="app", port=5432):
    return ("rds", "--hostname", host, "--port", str(port), "--username", user)


def token(gateway, *arguments, env=None):
    """The command has an agent's variables, and no state folder."""
    return run([BINARY, "token", *arguments], clean_env(gateway.home) | (env or gateway.env()), check=False)


def signed(gateway, *arguments, env=None):
    done = token(gateway, *arguments, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.removesuffix("\n")


def refused(gateway, why, *arguments, env=None):
    done = token(gateway, *arguments, env=env)
    assert (done.returncode, done.stdout) == (1, "")
    assert why in done.stderr
    return done.stderr


def url_in(credential):
    encoded = json.loads(credential)["status"]["token"].removeprefix("k8s-aws-v1.")
    assert "=" not in encoded
    return base64.urlsafe_b64decode(encoded + "==").decode()


def fields(url):
    return dict(parse_qsl(url.partition("?")[2]))


def signed_at(url):
    return datetime.strptime(fields(url)["X-Amz-Date"], "%Y%m%dT%H%M%S%z")


def at_the_time_of(url):
    return patch("botocore.auth.get_current_datetime", return_value=signed_at(url))


def signer(keys, service, region="us-east-1", endpoint=None, **config):
    """It only signs, and sends nothing."""
    parts = [keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"], keys.get("AWS_SESSION_TOKEN")]
    version = "s3v4" if service == "s3" else "v4"
    settings = Config(signature_version=version, **config)
    return boto3.Session(*parts, region).client(service, endpoint_url=endpoint, config=settings)


def eks_url(keys, cluster, region="us-east-1"):
    sts = signer(keys, "sts", region)
    sts.meta.events.register(
        "before-sign.*.*", lambda request, **_: request.headers.add_header("x-k8s-aws-id", cluster)
    )
    return sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")


def fetch(url, method="GET", body=None):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    with closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
        connection.request(method, f"{parts.path}?{parts.query}", body)
        reply = connection.getresponse()
        return reply.status, reply.read()


def make_cluster(direct, name, **tags):
    role = "arn:aws:iam::123456789012:role/eks"
    direct("eks").create_cluster(name=name, roleArn=role, resourcesVpcConfig={}, tags=tags)
    return ("eks", "--cluster-name", name)


def make_database(direct, name, *tags):
    more = {"DBInstanceClass": "db.t3.small", "AllocatedStorage": 20, "Engine": "postgres", "Tags": list(tags)}
    return direct("rds").create_db_instance(DBInstanceIdentifier=name, **more)["DBInstance"]["Endpoint"]["Address"]


@pytest.fixture
def minted(relay):
    """The real keys of each session that the gateway is given."""
    sessions = []

    def overhear(exchange) -> Reply:
        reply = exchange.forward()
        sessions.append(with_session({}, dict(re.findall(r"<(\w+)>([^<]+)", reply.body.decode()))))
        return reply

    relay.on("AssumeRole", overhear, math.inf)
    return sessions


@pytest.fixture(params=["a user's keys", "a role's session"])
def signing(request, serve, upstream, direct, minted, name):
    """A gateway that permits tokens, and the real keys that it signs with."""
    if request.param == "a user's keys":
        return serve(TOKENS), upstream.credentials
    gateway = serve(TOKENS, "--role", make_role(direct, name))
    expect("OK", client(gateway.env(), "sts").get_caller_identity)
    return gateway, minted[0]


def test_each_token_is_the_one_that_botocore_signs(signing, relay, bucket):
    gateway, keys = signing
    for region in ["us-east-1", "eu-west-2", "cn-north-1"]:
        url = url_in(signed(gateway, *EKS, "--region", region))
        with at_the_time_of(url):
            assert url == eks_url(keys, "web", region)
    for user, port in [("app", 5432), ("Jane Doe+é@x&Action=other#/%41", 3306), ("app", 443)]:
        password = signed(gateway, *rds(user=user, port=port))
        with at_the_time_of(password):
            assert password == signer(keys, "rds").generate_db_auth_token(HOST, port, user)
    s3 = signer(keys, "s3", endpoint=relay.url)
    for method, key in [("get", "a"), ("put", "a/b c+é~*"), ("get", "/x//y?acl&z#%2F\r\nhost: h/")]:
        url = signed(gateway, "s3-url", f"s3://{bucket}/{key}", "--method", method, "--expires-in", "600")
        with at_the_time_of(url):
            assert url == s3.generate_presigned_url(f"{method}_object", {"Bucket": bucket, "Key": key}, 600)


def test_at_aws_a_url_has_the_host_that_botocore_gives_it(serve, upstream, direct, name, tmp_path):
    """A proxy on loopback leads the gateway's lookups to the emulator."""
    certificate = certify(tmp_path, "*.us-east-1.amazonaws.com", "*.s3.us-east-1.amazonaws.com")
    with closing(Relay(upstream.port, certificate.server())) as aws, closing(Proxy(aws.port)) as proxy:
        network = {"HTTPS_PROXY": proxy.url, "AWS_CA_BUNDLE": str(certificate.ca)}
        gateway = serve(TOKENS, upstream=None, credentials=upstream.credentials | network)
        for bucket, style in [(name, "virtual"), (f"{name}.dotted", "path")]:
            direct("s3").create_bucket(Bucket=bucket)
            s3 = signer(
                upstream.credentials, "s3", s3={"addressing_style": style, "us_east_1_regional_endpoint": "regional"}
            )
            url = signed(gateway, "s3-url", f"s3://{bucket}/a/b c")
            with at_the_time_of(url):
                assert url == s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "a/b c"})


def test_no_token_is_kept_and_none_holds_the_secret(signing, relay, bucket):
    gateway, keys = signing
    credential = signed(gateway, *EKS)
    urls = [url_in(credential), signed(gateway, *rds()), signed(gateway, "s3-url", f"{bucket}/k", "--expires-in=9")]
    stored = gateway.stored_bytes()
    assert json.loads(credential)["status"]["token"][-40:].encode() not in stored
    for url in urls:
        assert fields(url)["X-Amz-Signature"].encode() not in stored
        assert keys["AWS_SECRET_ACCESS_KEY"] not in str(fields(url))
    assert set(relay.changes()) <= {"AssumeRole"}
    logged = {line.get("operation") for line in gateway.log()}
    assert {f"countersign:Sign{kind}" for kind in ["EksToken", "RdsToken", "DownloadUrl"]} <= logged


def test_a_url_reaches_its_object_and_nothing_else(signing, direct, bucket):
    gateway, _ = signing
    direct("s3").put_object(Bucket=bucket, Key="other", Body=b"other")
    upload, download = (
        signed(gateway, "s3-url", f"s3://{bucket}/a b/é", "--method", method, "--expires-in", "600")
        for method in ["PUT", "GET"]
    )
    assert fetch(upload, "PUT", b"hello")[0] == 200
    assert fetch(download) == (200, b"hello")
    for url, method in [
        (download.replace("a%20b/%C3%A9", "other"), "GET"),
        (download.replace("X-Amz-Expires=600", "X-Amz-Expires=6000"), "GET"),
        (download + "&acl", "GET"),
        (download, "DELETE"),
        (upload, "GET"),
    ]:
        assert fetch(url, method)[0] == 403, (url, method)
    assert objects(direct, bucket) == {"a b/é": b"hello", "other": b"other"}


def test_the_credential_is_in_the_version_that_kubectl_asks_for(serve):
    gateway = serve(TOKENS)
    for asked, given in [(None, "v1beta1"), ("v1", "v1"), ("v1beta1", "v1beta1"), ("v9", "v1beta1")]:
        info = {"KUBERNETES_EXEC_INFO": json.dumps({"apiVersion": f"client.authentication.k8s.io/{asked}"})}
        arguments = ["--region", "us-east-1", *EKS, "--output", "json"]
        printed = token(gateway, *arguments, env=gateway.env() | (info if asked else {})).stdout
        credential = json.loads(printed)
        status = credential.pop("status")
        assert credential == {
            "kind": "ExecCredential",
            "apiVersion": f"client.authentication.k8s.io/{given}",
            "spec": {},
        }
        ends = signed_at(url_in(printed)) + timedelta(minutes=14)
        assert status["expirationTimestamp"] == ends.strftime("%Y-%m-%dT%H:%M:%SZ")


def test_a_role_signs_as_itself_and_no_token_outlasts_its_session(serve, direct, minted, bucket, name):
    gateway, role = serve(TOKENS), make_role(direct, name)
    url = url_in(signed(gateway, *EKS, "--role-arn", role))
    with at_the_time_of(url):
        assert url == eks_url(minted[0], "web")

    session = client(gateway.env(), "sts").assume_role(RoleArn=role, RoleSessionName="work", DurationSeconds=900)
    stand_in = with_session(gateway.env(), session["Credentials"])
    done = token(gateway, "s3-url", f"s3://{bucket}/k", env=stand_in)
    assert fields(done.stdout)["X-Amz-Credential"].startswith(minted[1]["AWS_ACCESS_KEY_ID"])
    ends = signed_at(done.stdout) + timedelta(seconds=int(fields(done.stdout)["X-Amz-Expires"]))
    assert datetime.now(UTC) < ends <= session["Credentials"]["Expiration"]
    assert f"the URL ends at {ends:%Y-%m-%dT%H:%M:%SZ}" in done.stderr


def test_by_default_it_waits_for_a_person_and_keeps_its_output_clean(serve, bucket):
    gateway = serve(wait=None)
    command = [BINARY, "token", "s3-url", f"s3://{bucket}/k"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    for is_approved in [True, False]:
        with subprocess.Popen(command, env=clean_env(gateway.home) | gateway.env(), **pipes) as waiting:
            try:
                message, hold = waiting.stderr.readline(), gateway.hold()
                assert hold["id"] in message
                assert "What is done with it is not seen" in gateway.command("show", hold["id"]).stdout
                if is_approved:
                    gateway.restart()
                    gateway.approve(hold)
                else:
                    gateway.command("reject", hold["id"], "--reason", "not today")
                output, errors = waiting.communicate(timeout=60)
            finally:
                waiting.kill()
        if is_approved:
            assert (waiting.returncode, errors) == (0, "")
            assert re.fullmatch(rf"http://\S+/{bucket}/k\?\S+\n", output)
            assert gateway.state_of(hold["id"]) == "SUCCEEDED"
        else:
            assert (waiting.returncode, output) == (1, "")
            assert "not today" in errors


def test_one_approval_is_one_token(serve, bucket):
    gateway, asked = serve(wait=None), ("s3-url", f"s3://{bucket}/k", "--no-wait")
    refused(gateway, "CountersignHeld", *asked)
    gateway.approve()
    for other in [("--method", "put"), ("--expires-in", "3601")]:
        refused(gateway, "CountersignHeld", *asked, *other)
    signed(gateway, *asked)
    refused(gateway, "CountersignHeld", *asked)


def test_only_a_rule_that_accepts_credentials_gives_one_and_a_stopped_agent_gets_none(serve):
    gateway = serve(EVERYTHING)
    refused(gateway, "no rule accepts that", *EKS)
    gateway.reload(TOKENS)
    signed(gateway, *EKS)
    gateway.command("stop")
    refused(gateway, "CountersignStopped", *EKS)


@on_moto
def test_a_grant_covers_a_days_tokens_for_what_its_card_showed(gateway, direct, bucket, name):
    host = make_database(direct, name)
    url = ("s3-url", f"s3://{bucket}/k")
    for asked, hours, others in [
        (make_cluster(direct, name, env="prod"), 12, [make_cluster(direct, f"{name}b")]),
        (rds(host), 12, [rds(host, "admin"), rds(make_database(direct, f"{name}b"))]),
        (url, 1, [(*url, "--expires-in", "3601"), (*url, "--method", "put"), ("s3-url", f"s3://{bucket}/other")]),
    ]:
        held = re.search(r"as (\w+)\. Waiting", refused(gateway, "CountersignHeld", *asked))[1]
        gateway.grant(gateway.json("show", held))
        newest = max(gateway.json("grants", "list"), key=lambda grant: grant["id"])
        assert round((datetime.fromisoformat(newest["expires"]) - datetime.now(UTC)) / timedelta(hours=1)) == hours
        for _ in range(3):
            signed(gateway, *asked)
        for other in others:
            refused(gateway, "CountersignHeld", *other)


@on_moto
def test_a_protected_cluster_or_database_gets_none_by_any_endpoint(serve, direct, name):
    gateway = serve(CHECKED_TOKENS)
    signed(gateway, *make_cluster(direct, f"{name}b"))
    signed(gateway, *rds(make_database(direct, f"{name}b")))
    cluster, host = make_cluster(direct, name, countersign="protect"), make_database(direct, name, PROTECT)
    login = {"MasterUsername": "root", "MasterUserPassword": "long-enough"}
    direct("rds").create_db_cluster(DBClusterIdentifier=f"{name}c", Engine="aurora-mysql", Tags=[PROTECT], **login)
    member = {"DBClusterIdentifier": f"{name}c", "Engine": "aurora-mysql", "DBInstanceClass": "db.t3.small"}
    direct("rds").create_db_instance(DBInstanceIdentifier=f"{name}m", **member)
    of_cluster = [f"{name}c.cluster-c9ak", f"{name}c.cluster-ro-c9ak", f"{name}m.c9ak"]
    for other in [host, host.upper(), *(f"{start}.us-east-1.rds.amazonaws.com" for start in of_cluster)]:
        refused(gateway, "countersign=protect", *rds(other))
    refused(gateway, "countersign=protect", *cluster)

    # These would open it too, or might, and the lookup does not find it.
    refused(gateway, "unchecked-target", *cluster, "--region", "eu-west-1")
    for other in [f"{name}.proxy-c9ak.us-east-1.rds.amazonaws.com", "db.example.com"]:
        refused(gateway, "unchecked-target", *rds(other))
    refused(gateway, "give --region us-east-1", *rds(host), "--region", "eu-west-1")


def test_a_lookup_that_fails_gives_none(serve, relay):
    relay.on("GET /clusters/*", answer(500), math.inf)
    refused(serve(TOKENS), "could not look up", *EKS, "--no-wait")


def test_rules_name_each_and_reach_it_through_its_service_or_its_effect(serve, bucket):
    gateway = serve(TOKENS)
    download = ("s3-url", f"s3://{bucket}/a/k")
    upload, other = (*download, "--method", "put"), ("s3-url", f"s3://{bucket}/b/k")
    for rule, denied, permitted in [
        (forbid("countersign:SignEksToken", 'context.params.ClusterName == "web"'), EKS, (*EKS[:2], "other")),
        (forbid("countersign:SignRdsToken", 'context.params.Username == "admin"'), rds(user="admin"), rds()),
        (forbid("countersign:SignDownloadUrl", "context.params.ExpiresIn > 60"), download, (*other, "--expires-in=60")),
        (forbid("eks:*"), EKS, rds()),
        (forbid("change", 'action in Action::"rds:*"'), rds(), EKS),
        (forbid("s3:*"), upload, EKS),
        (forbid("s3:GetObject", 'context.params.Key like "a/*"'), download, other),
        (forbid("s3:PutObject", f'resource.name == "{bucket}/a/k"'), upload, download),
        (forbid("read-data"), download, upload),
        (forbid("write"), upload, download),
    ]:
        gateway.reload(TOKENS + rule)
        refused(gateway, "`forbidden` forbids it", *denied)
        signed(gateway, *permitted)


def test_a_url_for_a_secret_file_reads_a_secret(serve, direct, bucket):
    gateway = serve(TOKENS + forbid("read-secret"))
    key = b"-----BEGIN RSA PRIVATE KEY-----\n" + b"A" * 64 + b"\n-----END RSA PRIVATE KEY-----\n"
    for file, content in [("notes.txt", key), ("plain.txt", b"hello")]:
        direct("s3").put_object(Bucket=bucket, Key=file, Body=content)
    for file in ["app.tfstate", "notes.txt"]:
        refused(gateway, "`forbidden` forbids it", "s3-url", f"s3://{bucket}/{file}")
    signed(gateway, "s3-url", f"s3://{bucket}/plain.txt")


def test_what_is_protected_in_s3_gets_no_url_to_replace_it(serve, direct, bucket):
    gateway, upload = serve(TOKENS), ("s3-url", "--method", "put")
    direct("s3").put_object(Bucket=bucket, Key="kept", Body=b"", Tagging="countersign=protect")
    refused(gateway, "countersign=protect", *upload, f"s3://{bucket}/kept")
    signed(gateway, *upload, f"s3://{bucket}/new")
    direct("s3").put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": [PROTECT]})
    refused(serve(TOKENS), "countersign=protect", *upload, f"s3://{bucket}/new")


def test_no_name_makes_it_another_request(serve):
    gateway = serve(TOKENS)
    url, login = {"Bucket": "b12", "Key": "k", "ExpiresIn": 60}, {"Hostname": HOST, "Port": 5432, "Username": "app"}
    wrong = [
        *(
            ("EksToken", {"ClusterName": it})
            for it in ["", "web ", "web\r\nx-amz-target: y", "arn:aws:eks:::cluster/web"]
        ),
        *(("RdsToken", login | {"Hostname": it}) for it in ["h/?Action=x#", "u@h", "h:1", f"{HOST}.", HOST.upper()]),
        *(("RdsToken", login | it) for it in [{"Port": 0}, {"Port": 65536}, {"Username": ""}, {"Username": "a\n"}]),
        *(("UploadUrl", url | {"Bucket": it}) for it in ["", "..", "b/k", "b?acl", "h#", "arn:aws:s3:::b"]),
        *(("UploadUrl", url | {"Key": it}) for it in ["", "/", ".", "../other/k", "k" * 1025]),
        *(("DownloadUrl", url | it) for it in [{"ExpiresIn": 0}, {"ExpiresIn": 43201}, {"VersionId": "1"}]),
        ("DownloadUrl", {"Bucket": "b12", "Key": "k"}),
    ]
    right = [("EksToken", {"ClusterName": "web"}), ("RdsToken", login), ("UploadUrl", url), ("DownloadUrl", url)]
    for kind, params in wrong + right:
        reply = (
            raw.json_rpc(gateway.env(), "countersign", f"Countersign.Sign{kind}", json.dumps(params)).signed().send()
        )
        assert (b'"Token"' if (kind, params) in right else b"CountersignRefused") in reply.body, params
    refused(gateway, "names no object", "s3-url", "s3://b12")
    refused(gateway, "region", *EKS, "--region", "example.com")


def test_a_profile_gives_the_key_as_it_does_to_the_aws_cli(serve, tmp_path):
    gateway = serve(READS + TOKENS + forbid("credentials", 'principal == Agent::"other"'))
    env, other = gateway.env(), gateway.env("other")
    (tmp_path / "config").write_text(
        f"[profile dev]\nregion = eu-west-2\nendpoint_url = {gateway.endpoint}\n"
        "[profile admin]\nrole_arn = arn:aws:iam::123456789012:role/admin\nsource_profile = dev\n"
    )
    key = "".join(f"{part.lower()} = {env[part]}\n" for part in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
    (tmp_path / "credentials").write_text(f"[dev]\n{key}")
    files = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
    assert "//sts.eu-west-2." in url_in(signed(gateway, *EKS, env=files | {"AWS_PROFILE": "dev"}))
    signed(gateway, *EKS, "--profile", "dev", env=files | other)
    refused(gateway, "`forbidden`", *EKS, env=files | other | {"AWS_PROFILE": "dev"})
    refused(gateway, "no profile called prod", *EKS, "--profile", "prod", env=files | env)
    refused(gateway, "no profile called prod", *EKS, env=files | env | {"AWS_PROFILE": "prod"})
    refused(gateway, "give --role-arn", *EKS, "--profile", "admin", env=files)
    refused(gateway, "AWS_ACCESS_KEY_ID is not set", *EKS, env=files)


def test_coverage_lists_them(gateway):
    listed = gateway.json("coverage", "countersign")
    assert [(it["targets"], it["facts"]) for it in listed] == [("reviewed", "reviewed")] * 4

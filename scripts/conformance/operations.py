"""Has botocore's clients build and sign a request for every operation. Nothing is sent."""

import base64
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import botocore
from botocore.config import Config
from botocore.model import OperationModel
from botocore.serialize import create_serializer
from botocore.session import Session

from values import Maker, canonical

Json = dict[str, Any]

ENDPOINT = "http://localhost:4570"
ARN = "arn:aws:{}:us-east-1:123456789012:{}"
# Members that botocore's handlers or endpoint rules parse, or that it models otherwise than AWS does.
FIXED: dict[str, Json] = {
    "cloudfront-keyvaluestore": {"KvsARN": "arn:aws:cloudfront::123456789012:key-value-store/id"},
    **{name: {"SourceRegion": None} for name in ("docdb", "neptune", "rds")},
    "dynamodb": {"TableName": "table", "ResourceArn": "table", "TableArn": "table"},
    "ec2": {"PresignedUrl": "https://example.com/?a=b"},
    "events": {"EndpointId": None},
    "kinesis": dict.fromkeys(["StreamARN", "ConsumerARN", "ResourceARN"], ARN.format("kinesis", "stream/s")),
    "machinelearning": {"PredictEndpoint": ENDPOINT},
    "s3": {"Bucket": "bucket", "ChecksumAlgorithm": "CRC32", "Expires": None},
    "s3control": {"AccountId": "123456789012", "Bucket": "bucket", "OutpostId": "op-0"},
    "s3tables": {"checksumAlgorithm": "CRC32"},
    "sesv2": {"EndpointId": None},
}
# These services share a signing name and their tagging routes with others.
TAGGED = {
    "bedrock": ("bedrock", "guardrail/g"),
    "bedrock-agent": ("bedrock", "agent/A"),
    "bedrock-agent-runtime": ("bedrock", "session/s"),
    "bedrock-data-automation": ("bedrock", "blueprint/b"),
    "chime-sdk-identity": ("chime", "app-instance/a"),
    "chime-sdk-media-pipelines": ("chime", "media-pipeline/m"),
    "chime-sdk-meetings": ("chime", "meeting/m"),
    "chime-sdk-messaging": ("chime", "app-instance/a/channel/c"),
    "chime-sdk-voice": ("chime", "vc/v"),
    "ivs": ("ivs", "channel/c"),
    "ivs-realtime": ("ivs", "stage/s"),
    "lex-models": ("lex", "bot:B"),
    "lexv2-models": ("lex", "bot/B"),
    "timestream-query": ("timestream", "scheduled-query/q"),
    "timestream-write": ("timestream", "database/d"),
}
NOT_SIGV4 = ["cloudfront-keyvaluestore", "sdb"]
# Framing, which the gateway writes itself.
NOT_PARAMETERS = ("content-length", "accept-encoding", "authorization")


class BuiltError(Exception):
    """Stops a call just before it is sent."""


class Recorder:
    """A client in one protocol that keeps what it would have sent, and the parameters as its handlers left them."""

    def __init__(self, session: Session, service: str, protocol: str) -> None:
        # The signature is not what is tested here, and some need a token or a native library.
        is_bearer = session.get_service_model(service).signature_version == "bearer"
        signature = botocore.UNSIGNED if is_bearer else "v4" if service in NOT_SIGV4 else None
        config = Config(signature_version=signature, retries={"total_max_attempts": 1})
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        self.client = session.create_client(service, "us-east-1", endpoint_url=ENDPOINT, config=config, **keys)
        self.client._serializer = self
        self.client.meta.events.register("before-send", self._stop)
        self._serializer = create_serializer(protocol, include_validation=False)
        self._params: Json = {}

    def serialize_to_request(self, params: Json, model: OperationModel) -> Any:
        self._params = canonical(model.input_shape, params) if model.input_shape else {}
        return self._serializer.serialize_to_request(params, model)

    def record(self, name: str, params: Json) -> Json:
        model = self.client.meta.service_model.operation_model(name)
        try:
            self.client._make_api_call(name, params)
        except BuiltError as built:
            request = built.args[0]
        headers = {key.lower(): it.decode() if isinstance(it, bytes) else it for key, it in request.headers.items()}
        scope = headers.get("authorization", "").split("/")
        url = urlsplit(request.url)
        body = request.body.read() if hasattr(request.body, "read") else request.body or b""
        return {
            "signing_name": scope[3] if len(scope) > 3 else model.service_model.signing_name,
            "method": request.method,
            "uri": (url.path or "/") + (url.query and f"?{url.query}"),
            "headers": headers | {"host": url.netloc},
            "body": base64.b64encode(body.encode() if isinstance(body, str) else body).decode(),
            "params": self._expected(model, headers),
        }

    def _expected(self, model: OperationModel, headers: dict[str, str]) -> Json:
        """Handlers also add headers, such as checksums, that the model binds to members."""
        expected = self._params
        for name, member in model.input_shape.members.items() if model.input_shape else ():
            traits = member.serialization
            header = traits.get("name", name).lower() if traits.get("location") == "header" else None
            if header in NOT_PARAMETERS or traits.get("streaming"):
                expected.pop(name, None)
            elif header in headers and member.type_name == "string" and not traits.get("jsonvalue"):
                expected.setdefault(name, headers[header])
        return expected

    @staticmethod
    def _stop(request: Any, **_: Any) -> None:
        raise BuiltError(request)


def cases(service: str) -> Iterator[Json]:
    """One case in each of the service's protocols. REST routing also gets one with only the required members."""
    session = Session()
    model = session.get_service_model(service)
    protocols = model.metadata.get("protocols", [model.protocol])
    forms = bool({"query", "ec2"} & set(protocols))
    fixed = FIXED.get(service, {})
    if service in TAGGED:
        fixed = dict.fromkeys(["resourceArn", "resourceARN", "ResourceARN"], ARN.format(*TAGGED[service]))
    for protocol in protocols:
        recorder = Recorder(session, service, protocol)
        for name in model.operation_names:
            shape = model.operation_model(name).input_shape
            for optional in (True, False) if protocol.startswith("rest") else (True,):
                maker = Maker(f"{service}:{name}", fixed, optional=optional, forms=forms)
                yield {"id": f"{service}:{name}"} | recorder.record(name, maker.structure(shape) if shape else {})

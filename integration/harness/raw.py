"""Requests written byte by byte, with a SigV4 signer that shares no code with the gateway's."""

import hashlib
import hmac
import http.client
import socket
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from email.message import Message
from typing import Self
from urllib.parse import quote, unquote_plus, urlencode, urlsplit

from .processes import Env

REGION = "us-east-1"
FORM = ("content-type", "application/x-www-form-urlencoded; charset=utf-8")
Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Message = field(repr=False)
    body: bytes

    def says(self, status: int, code: str) -> bool:
        return self.status == status and code in f"{self.headers.get('x-amzn-errortype')} {self.body!r}"


@dataclass(frozen=True)
class Request:
    """Change a signed one with `dataclasses.replace` to see what tampering does."""

    env: Env = field(repr=False)
    service: str
    method: str
    target: str
    headers: Headers = ()
    body: bytes = b""

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key == name), None)

    def plus(self, *headers: tuple[str, str]) -> Self:
        return replace(self, headers=(*self.headers, *headers))

    def signed(self, *, age: timedelta = timedelta(), payload: str | None = None, region: str = REGION) -> Self:
        payload = payload or sha256(self.body)
        request = self.plus(("x-amz-date", f"{datetime.now(UTC) - age:%Y%m%dT%H%M%SZ}"))
        if not self.header("host"):
            request = request.plus(("host", urlsplit(self.env["AWS_ENDPOINT_URL"]).netloc))
        if self.service == "s3":
            request = request.plus(("x-amz-content-sha256", payload))
        if token := self.env.get("AWS_SESSION_TOKEN"):
            request = request.plus(("x-amz-security-token", token))
        names = sorted({name for name, _ in request.headers})
        scope, signature = request._sign("", sha256(request._canonical(names, payload).encode()), region)
        credential = f"Credential={self.env['AWS_ACCESS_KEY_ID']}/{scope}"
        authorization = f"AWS4-HMAC-SHA256 {credential}, SignedHeaders={';'.join(names)}, Signature={signature}"
        return request.plus(("authorization", authorization))

    def signed_in_chunks(self, size: int, trailer: tuple[str, str] | None = None) -> Self:
        """As the Java SDK uploads: each chunk's signature covers the one before it."""
        request = self.plus(
            ("content-encoding", "aws-chunked"),
            ("x-amz-decoded-content-length", str(len(self.body))),
            *([("x-amz-trailer", trailer[0])] if trailer else []),
        ).signed(payload="STREAMING-AWS4-HMAC-SHA256-PAYLOAD" + ("-TRAILER" if trailer else ""))
        chunks = [self.body[at : at + size] for at in range(0, len(self.body), size)]
        return replace(request, body=request.framed(chunks, trailer))

    def framed(self, chunks: list[bytes], trailer: tuple[str, str] | None) -> bytes:
        """The body that carries these chunks, for a request that is already signed."""
        signature, lines = str(self.header("authorization"))[-64:], []
        for chunk in [*chunks, b""]:
            _, signature = self._sign("-PAYLOAD", f"{signature}\n{sha256(b'')}\n{sha256(chunk)}", REGION)
            lines += [f"{len(chunk):x};chunk-signature={signature}".encode(), chunk]
        if trailer:
            checksum = ":".join(trailer).encode()
            _, signature = self._sign("-TRAILER", signature + "\n" + sha256(checksum + b"\n"), REGION)
            lines[-1:] = [checksum, f"x-amz-trailer-signature:{signature}".encode(), b""]
        return b"".join(line + b"\r\n" for line in lines)

    def head(self) -> bytes:
        length = () if self.header("content-length") else (("content-length", str(len(self.body))),)
        fields = "".join(f"{name}: {value}\r\n" for name, value in (*self.headers, *length))
        return f"{self.method} {self.target} HTTP/1.1\r\n{fields}\r\n".encode()

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", urlsplit(self.env["AWS_ENDPOINT_URL"]).port or 80), timeout=60)

    def send(self) -> Answer:
        with self.connect() as connection:
            try:
                connection.sendall(self.head() + self.body)
            except ConnectionError:
                # A refusal may come, and the connection close, before the whole body is written.
                return read_answer(connection, self.method)
            return read_answer(connection, self.method)

    def _canonical(self, names: list[str], payload: str) -> str:
        path, _, query = self.target.partition("?")
        pairs = [pair.partition("=")[::2] for pair in query.split("&") if pair]
        encoded = sorted([quote(unquote_plus(part), safe="") for part in pair] for pair in pairs)
        lines = [
            self.method,
            path if self.service == "s3" else quote(path),
            "&".join("=".join(pair) for pair in encoded),
            *(f"{name}:{','.join(value for key, value in self.headers if key == name)}" for name in names),
            "",
            ";".join(names),
            payload,
        ]
        return "\n".join(lines)

    def _sign(self, kind: str, text: str, region: str) -> tuple[str, str]:
        stamp = str(self.header("x-amz-date"))
        scope = f"{stamp[:8]}/{region}/{self.service}/aws4_request"
        key = f"AWS4{self.env['AWS_SECRET_ACCESS_KEY']}".encode()
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256{kind}\n{stamp}\n{scope}\n{text}"]:
            key = hmac.digest(key, part.encode(), "sha256")
        return scope, key.hex()


def query(env: Env, service: str, version: str, action: str, **params: str) -> Request:
    """An unsigned request in the query protocol."""
    body = urlencode({"Action": action, "Version": version, **params})
    return Request(env, service, "POST", "/", (FORM,), body.encode())


def json_rpc(env: Env, service: str, target: str, body: str, version: str = "1.1") -> Request:
    """An unsigned request in the JSON protocol."""
    headers = (("content-type", f"application/x-amz-json-{version}"), ("x-amz-target", target))
    return Request(env, service, "POST", "/", headers, body.encode())


def cbor(env: Env, operation: str, body: bytes) -> Request:
    """An unsigned request to CloudWatch in the CBOR protocol."""
    headers = (("content-type", "application/cbor"), ("smithy-protocol", "rpc-v2-cbor"), ("accept", "application/cbor"))
    path = f"/service/GraniteServiceVersion20100801/operation/{operation}"
    return Request(env, "monitoring", "POST", path, headers, body)


def read_answer(connection: socket.socket, method: str) -> Answer:
    with http.client.HTTPResponse(connection, method=method) as response:
        response.begin()
        return Answer(response.status, response.headers, response.read())


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

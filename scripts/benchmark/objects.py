"""Both ends of a large object's transfer. The object is all zeros, and is never held in memory."""

import base64
import hashlib
import http.client
import socket
import zlib
from collections.abc import Iterator
from functools import reduce
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase
from typing import Any

from harness import raw
from harness.processes import Env

from .workloads import IDENTITY

BLOCK = memoryview(bytes(1 << 20))
BUCKET = b"<ListAllMyBucketsResult><Buckets><Bucket><Name>bench</Name></Bucket></Buckets></ListAllMyBucketsResult>"


class Store(BaseHTTPRequestHandler):
    """An S3 that discards uploads, and whose object `/bench/N` has N bytes."""

    protocol_version = "HTTP/1.1"

    def do_PUT(self) -> None:
        if self.headers["content-length"]:
            drain(self.rfile, int(self.headers["content-length"]))
        else:
            while size := int(self.rfile.readline(), 16):
                drain(self.rfile, size + 2)
            self.rfile.readline()
        self._answer(b"")

    def do_GET(self) -> None:
        key = self.path.rpartition("/")[2]
        if not key.isdigit():
            return self._answer(b"<Tagging><TagSet/></Tagging>" if "tagging" in key else BUCKET)
        self._answer(b"", int(key))
        send_zeros(self.connection, int(key))

    def do_HEAD(self) -> None:
        self._answer(b"")

    def do_POST(self) -> None:
        drain(self.rfile, int(self.headers["content-length"]))
        self._answer(IDENTITY)

    def log_message(self, *_: Any) -> None:
        """Keeps the report free of access lines."""

    def _answer(self, body: bytes, still_to_come: int = 0) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body) + still_to_come, body))


def upload(env: Env, size: int, payload: str) -> None:
    request = raw.Request(env, "s3", "PUT", f"/bench/{size}", (("content-length", str(size)),)).signed(payload=payload)
    _put(request, b"", size, b"")


def upload_with_trailer(env: Env, size: int, crc32: str) -> None:
    """As the AWS CLI uploads over https, but in one chunk."""
    before, after = b"%x\r\n" % size, f"\r\n0\r\nx-amz-checksum-crc32:{crc32}\r\n\r\n".encode()
    headers = (
        ("content-length", str(len(before) + size + len(after))),
        ("content-encoding", "aws-chunked"),
        ("x-amz-decoded-content-length", str(size)),
        ("x-amz-trailer", "x-amz-checksum-crc32"),
    )
    request = raw.Request(env, "s3", "PUT", f"/bench/{size}", headers)
    _put(request.signed(payload="STREAMING-UNSIGNED-PAYLOAD-TRAILER"), before, size, after)


def _put(request: raw.Request, before: bytes, size: int, after: bytes) -> None:
    with request.connect() as connection:
        connection.sendall(request.head() + before)
        send_zeros(connection, size)
        connection.sendall(after)
        if (answer := raw.read_answer(connection, "PUT")).status != 200:
            raise RuntimeError(f"the upload was answered with {answer}")


def download(env: Env, size: int) -> None:
    request = raw.Request(env, "s3", "GET", f"/bench/{size}").signed()
    with request.connect() as connection, http.client.HTTPResponse(connection) as response:
        connection.sendall(request.head())
        response.begin()
        if response.status != 200:
            raise RuntimeError(f"the download was answered with {response.read()!r}")
        drain(response, size)


def sha256_of_zeros(size: int) -> str:
    digest = hashlib.sha256()
    for block in zeros(size):
        digest.update(block)
    return digest.hexdigest()


def crc32_of_zeros(size: int) -> str:
    return base64.b64encode(reduce(lambda crc, block: zlib.crc32(block, crc), zeros(size), 0).to_bytes(4)).decode()


def zeros(size: int) -> Iterator[memoryview]:
    return (BLOCK[: size - at] for at in range(0, size, len(BLOCK)))


def send_zeros(connection: socket.socket, size: int) -> None:
    for block in zeros(size):
        connection.sendall(block)


def drain(stream: BufferedIOBase, size: int) -> None:
    buffer = memoryview(bytearray(min(size, len(BLOCK))))
    while size:
        if not (read := stream.readinto(buffer[:size])):
            raise EOFError(f"{size} bytes never came")
        size -= read

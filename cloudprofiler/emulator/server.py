"""HTTPS on loopback: a thread for each connection, keep-alive, and streamed bodies."""

import contextlib
import socket
import socketserver
import ssl
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, unquote

from isal import isal_zlib

from cloudprofiler.emulator.calls import Call
from cloudprofiler.emulator.messages import Piece, Reply, Request

LOOPBACK = "127.0.0.1"
_CHUNK_SIZE = 64 * 1024
_GZIP_WINDOW = 16 + isal_zlib.MAX_WBITS

Application = Callable[[Request], tuple[Call, Reply]]


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self, port: int, tls: ssl.SSLContext, application: Application, gzip: bool
    ) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        self.application = application
        self.gzip = gzip
        self._tls = tls
        self._connections: set[socket.socket] = set()

    def start(self) -> None:
        threading.Thread(
            target=self.serve_forever, args=(0.02,), name="emulator", daemon=True
        ).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self._connections):
            # Beneath TLS, whose state belongs to the connection's own thread.
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def get_request(self) -> tuple[socket.socket, Any]:
        plain, address = self.socket.accept()
        # The first read shakes hands, in the connection's thread: a mute client blocks nobody.
        connection = self._tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        self._connections.add(connection)
        return connection, address

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Hanging up is routine, by either side. Anything else is a bug, and is printed."""
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._serve()

    def do_POST(self) -> None:
        self._serve()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or "Transfer-Encoding" in self.headers:
            self.send_error(411)
            return
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(length))
        request = Request(self.command, unquote(path), dict(parse_qsl(query)), self.headers, body)
        call, reply = self.server.application(request)
        call.status = reply.status
        compress = self.server.gzip and all(
            "gzip" in self.headers.get(name, "") for name in ("Accept-Encoding", "User-Agent")
        )
        self._send_headers(reply, compress)
        self._send_body(reply.body, call, compress)

    def _send_headers(self, reply: Reply, compress: bool) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        if compress:
            self.send_header("Content-Encoding", "gzip")
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_body(self, body: Iterable[Piece], call: Call, compress: bool) -> None:
        compressor = isal_zlib.compressobj(1, wbits=_GZIP_WINDOW) if compress else None
        for pieces in _batches(body):
            data = b"".join(piece.data for piece in pieces)
            if compressor:
                data = compressor.compress(data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
            # Counted first, so that a client never holds more than the log admits to.
            call.entries += sum(piece.is_entry for piece in pieces)
            call.profile_bytes += sum(piece.profile_bytes for piece in pieces)
            self.wfile.write(_chunk(data))
        self.wfile.write((_chunk(compressor.flush()) if compressor else b"") + _chunk(b""))


def _batches(body: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Gathers pieces until they fill a chunk, or an empty one asks for a flush."""
    batch: list[Piece] = []
    size = 0
    for piece in body:
        batch.append(piece)
        size += len(piece.data)
        if size >= _CHUNK_SIZE or (size and not piece.data):
            yield batch
            batch, size = [], 0
    if size:
        yield batch


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)

"""Stands between profsync and the S3 server, to watch requests and to spoil some."""

import contextlib
import http.client
import math
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

SLOW_DOWN = (503, "SlowDown")
INTERNAL_ERROR = (500, "InternalError")
DISK_FULL = (507, "XMinioStorageFull")
DENIED = (403, "AccessDenied")
ARCHIVED = (403, "InvalidObjectState")


@dataclass
class Rule:
    """Strikes requests whose `METHOD /path?query` matches."""

    pattern: str
    error: tuple | None = None  # answered in the server's place
    before: object = None  # called before the request goes on
    lose_reply: bool = False  # the request goes through, and the connection drops
    times: float = math.inf
    after: int = 0
    hits: int = 0

    def off(self):
        self.times = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.off()


class StorageProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream_port, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.upstream_port = upstream_port
        self.requests = []
        self._rules = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def add(self, pattern, error=None, **options):
        self._rules.append(rule := Rule(pattern, error, **options))
        return rule

    def clear(self):
        self._rules, self.requests = [], []

    def stop(self):
        self.shutdown()
        self.server_close()

    def rule_for(self, line):
        with self._lock:
            for rule in self._rules:
                if rule.hits < rule.times and re.search(rule.pattern, line):
                    rule.after -= 1
                    if rule.after < 0:
                        rule.hits += 1
                        return rule
        return Rule("")

    def handle_error(self, request, client_address):
        pass  # workers are killed in the middle of requests


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    upstream = None

    def relay(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        line = f"{self.command} {unquote(self.path)}"
        self.server.requests.append((line, self.headers))
        rule = self.server.rule_for(line)
        if rule.before:
            rule.before()
        if rule.error:
            status, code = rule.error
            return self.answer(status, [], f"<Error><Code>{code}</Code></Error>".encode())
        reply, data = self.ask_upstream(body)
        if rule.lose_reply:
            raise ConnectionAbortedError
        return self.answer(reply.status, reply.getheaders(), data)

    do_GET = do_PUT = do_DELETE = do_POST = relay  # noqa: N815

    def ask_upstream(self, body):
        if self.upstream:
            with contextlib.suppress(ConnectionError):  # the server closes idle connections
                return self.exchange(body)
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        return self.exchange(body)

    def exchange(self, body):
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        self.upstream.request(self.command, self.path, body, headers)
        reply = self.upstream.getresponse()
        return reply, reply.read()

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

"""An HTTP proxy on loopback in front of the tests' own S3 server. It records requests, and spoils some."""

import http.client
import re
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

_REFUSALS = {
    "throttle": (503, "SlowDown"),
    "too many": (429, "TooManyRequests"),
    "no gateway": (503, ""),
    "error": (500, "InternalError"),
    "deny": (403, "AccessDenied"),
    "missing": (404, "NoSuchKey"),
    "expired": (400, "ExpiredToken"),
    "no checksum": (400, "InvalidRequest"),
    "unknown header": (501, "NotImplemented"),
}
_MESSAGES = {
    "no checksum": "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Object requests "
    "with Object Lock parameters"
}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    key: str  # the access key that signed it
    headers: dict = field(default_factory=dict, compare=False, repr=False)  # with names in lower case


class Proxy(ThreadingHTTPServer):
    """`fault(request)` may answer None, a key of `_REFUSALS`, or drop, cut, stall or lose."""

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.sent = []  # (request, the number of bytes in the body of its reply)
        self.fault = lambda request: None
        self.rewrite = lambda request, body: body
        self.delay = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request."""


@contextmanager
def proxy_to(port, tls=None):
    """With an `ssl.SSLContext` as `tls`, the proxy serves HTTPS."""
    with Proxy(port) as proxy:
        if tls:
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
            proxy.url = proxy.url.replace("http:", "https:")
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        signer = re.search(r"Credential=([^/]+)", self.headers.get("Authorization", ""))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, unquote(path), query, signer[1] if signer else "", headers)
        with proxy.lock:
            proxy.requests.append(request)
            fault = proxy.fault(request)
        time.sleep(proxy.delay)
        if fault in _REFUSALS:
            status, code = _REFUSALS[fault]
            refusal = f"<Error><Code>{code}</Code><Message>{_MESSAGES.get(fault, code)}</Message></Error>"
            return self.answer(request, status, [("x-amz-request-id", "1")] if code else [], refusal.encode())
        if fault == "stall":
            proxy.closing.wait(120)
        if fault in ("drop", "stall"):
            return self.hang_up()
        upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream, timeout=60)
        upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
        reply = upstream.getresponse()
        content = proxy.rewrite(request, reply.read())
        upstream.close()
        if fault == "lose":
            return self.hang_up()
        return self.answer(request, reply.status, reply.getheaders(), content, cut=fault == "cut")

    def answer(self, request, status, headers, content, cut=False):
        body = b"" if self.command == "HEAD" else content[: len(content) // 2] if cut else content
        self.server.sent.append((request, len(body)))
        self.send_response_only(status)
        length = str(len(content))
        for name, value in headers:
            if name.lower() == "content-length":
                length = value if self.command == "HEAD" else length
            elif name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", length)
        self.end_headers()
        if body:
            self.wfile.write(body)
        if cut:
            self.hang_up()

    def hang_up(self):
        self.close_connection = True
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

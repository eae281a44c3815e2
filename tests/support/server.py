import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def http_server(respond):
    """Serve on loopback. `respond(request, body)` returns the status, headers and body. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self):
            length = int(self.headers.get("Content-Length", 0))
            if len(received := self.rfile.read(length)) < length:
                return
            status, headers, body = respond(self, received)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_POST = do_PATCH = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def passed_on(request, body, url):
    """The reply of the server at `url` to the same request, for a test's own proxy."""
    target = urlsplit(url)
    with closing(HTTPConnection(target.netloc, timeout=300)) as connection:
        try:
            connection.request(request.command, url.removeprefix(f"http://{target.netloc}"), body, request.headers)
            reply = connection.getresponse()
            content = reply.read()
        except OSError, HTTPException:
            return 502, {}, b""
    framing = ("content-length", "transfer-encoding", "connection", "date", "server")
    return reply.status, {name: value for name, value in reply.getheaders() if name.lower() not in framing}, content

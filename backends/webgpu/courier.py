"""Carrying large buffers to and from the browser. Playwright's own channel takes only text."""

import secrets
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from threading import Thread


class Courier(ThreadingTCPServer):
    """Serves the page and one parcel on the loopback interface, under a path nobody can guess."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = f"/{secrets.token_urlsafe()}/"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.folder}"
        self.parcel: bytes | memoryview = b""
        """What the page fetches next, or what it last sent."""
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Courier
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == self.server.folder:
            self._reply(files(__package__).joinpath("browser.html").read_bytes(), "text/html")
        elif self._is_for_the_parcel():
            self._reply(self.server.parcel)

    def do_PUT(self) -> None:
        if self._is_for_the_parcel():
            self.server.parcel = self.rfile.read(int(self.headers["Content-Length"]))
            self._reply(b"")

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _is_for_the_parcel(self) -> bool:
        if not (is_known := self.path == f"{self.server.folder}parcel"):
            self.send_error(404)
        return is_known

    def _reply(self, body: bytes | memoryview, kind: str = "application/octet-stream") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

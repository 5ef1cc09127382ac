"""A receiver of notifications on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cret-t0ken"


@contextmanager
def webhook():
    """It keeps what it accepts in `received`, answers with `status`, and hangs while `awake` is clear."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.awake.wait()
            if server.status == 200:
                server.received.append(body)
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.received, server.status, server.awake = [], 200, threading.Event()
    server.url = f"json://ops:{SECRET}@127.0.0.1:{server.server_port}/hooks/{SECRET}"
    server.handle_error = lambda *_: None  # a sender may give up on it
    server.awake.set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.awake.set()
        server.shutdown()
        server.server_close()

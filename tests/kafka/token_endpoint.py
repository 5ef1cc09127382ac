"""An OAuth token endpoint on loopback, which grants unsigned tokens to one client."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote_plus


def token(scope, lifetime):
    claims = {"sub": "ana", "scope": scope, "iat": time.time() - 1, "exp": time.time() + lifetime}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


@contextmanager
def token_endpoint(client, secret):
    state = SimpleNamespace(tokens=[], lifetime=600, down=False)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
            if state.down:
                self.answer(503, "")
            elif self.path != "/token":
                self.answer(200, "<html>Sign in</html>")
            elif list(map(unquote_plus, login.split(":"))) != [client, secret]:
                self.answer(401, '{"error": "invalid_client"}')
            else:
                assert form["grant_type"] == "client_credentials"
                state.tokens.append(token(form.get("scope"), state.lifetime))
                self.answer(200, json.dumps({"access_token": state.tokens[-1], "expires_in": state.lifetime}))

        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/token"
        try:
            yield state
        finally:
            server.shutdown()

"""A stand-in for the Hugging Face Hub on loopback, which serves one folder as the repository acme/voices."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO, COMMIT = "acme/voices", "c0ffee" + 34 * "1"


def _handler(folder):
    def answer(path):
        files = {each.relative_to(folder).as_posix(): each for each in folder.rglob("*") if each.is_file()}
        for revision in ("main", "v1", COMMIT):
            if path == f"/api/models/{REPO}/tree/{revision}":
                entries = [{"type": "file", "path": name, "size": 1, "oid": COMMIT} for name in files]
                return json.dumps(entries).encode()
            if (name := path.removeprefix(f"/{REPO}/resolve/{revision}/")) in files:
                return files[name].read_bytes()
        return None

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = answer(unquote(urlsplit(self.path).path))
            self.send_response(404 if body is None else 200)
            if body is not None:
                self.send_header("X-Repo-Commit", COMMIT)
                self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    return Handler


@contextmanager
def serving(folder, cache):
    """Yield the environment variables that lead the hub's client to the stand-in, with its files kept in `cache`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _handler(folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(cache),
                "no_proxy": "127.0.0.1",
            }
        finally:
            server.shutdown()

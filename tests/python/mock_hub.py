"""A stand-in for the Hugging Face Hub on the loopback interface, with a second server as its storage."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "owner/model"


@dataclass
class Request:
    method: str
    path: str
    at_storage: bool
    token: str | None
    range: str | None


def is_large(name):
    return name.endswith((".gguf", ".safetensors"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, headers, body=b"", send=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            (send or (lambda write, data: write(data)))(self.wfile.write, body)

    def send_file(self, name, etag):
        hub = self.server.hub
        data = hub.served.get(name, hub.files[name])
        start = int(self.headers["Range"][6:].split("-")[0]) if self.headers["Range"] and hub.honours_ranges else 0
        headers = {"ETag": f'"{etag}"', "X-Repo-Commit": hub.commit}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.reply(206 if start else 200, headers, data[start:], hub.send_large if is_large(name) else None)

    def resolve(self, name):
        """As on the Hub, a large file is described here and stored elsewhere; a small one moves within the host."""
        hub = self.server.hub
        data = hub.files[name]
        if is_large(name):
            etag = hub.etag or hashlib.sha256(data).hexdigest()
            linked = {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(data), "X-Repo-Commit": hub.commit}
            self.reply(302, {"Location": f"{hub.storage_url}/{quote(name)}", **linked}, b"Found")
        else:
            self.reply(307, {"Location": f"/small/{quote(name)}"}, b"Moved")

    def do_GET(self):
        hub = self.server.hub
        path = unquote(urlsplit(self.path).path)
        at_storage = self.server is hub.storage
        hub.requests.append(
            Request(self.command, path, at_storage, self.headers["Authorization"], self.headers["Range"])
        )
        name = path.split("/", 5)[-1]
        if at_storage:
            self.send_file(path[1:], "the-storage's-own")
        elif path.startswith(f"/api/models/{REPOSITORY}/"):
            listing = {"id": REPOSITORY, "sha": hub.commit, "siblings": [{"rfilename": file} for file in hub.files]}
            self.reply(hub.listing_status, {}, hub.listing or json.dumps(listing).encode())
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply(401, {"X-Error-Code": "GatedRepo"})
        elif path.startswith("/small/"):
            self.send_file(path[7:], git_hash(hub.files[path[7:]]))
        elif path.startswith(f"/{REPOSITORY}/resolve/") and name in hub.files:
            self.resolve(name)
        else:
            self.reply(401, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET


class MockHub:
    def __init__(self):
        self.files = {}
        self.commit = "c" * 40
        self.token = None
        self.requests = []
        # Ways to misbehave.
        self.served = {}
        self.etag = None
        self.listing = None
        self.listing_status = 200
        self.honours_ranges = True
        self.send_large = None
        self.front, self.url = self.serve()
        self.storage, self.storage_url = self.serve()

    def serve(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server, f"http://127.0.0.1:{server.server_port}"

    def close(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def downloads(self):
        """The range that each request for a large file's bytes asked for."""
        return [request.range for request in self.requests if request.at_storage and request.method == "GET"]

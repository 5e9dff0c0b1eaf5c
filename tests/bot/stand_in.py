"""A forge on loopback: the few routes that sizer calls, as the REST API docs describe them."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "token-0123456789abcdef"
REPO, NUMBER = "acme/firmware", 7
OLD, HEAD = "a" * 40, "b" * 40
ACTIONS_BOT = "github-actions[bot]"
_NOT_FOR_APPS = {"message": "Resource not accessible by integration"}


@dataclass
class Fault:
    """Replaces the reply to one request. A status of None drops the connection."""

    method: str
    status: int | None
    headers: dict = field(default_factory=dict)
    body: object = None
    applied: bool = False  # whether the request takes effect all the same
    then: object = None  # called before the reply


class StandIn(ThreadingHTTPServer):
    def __init__(self, kind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.gitlab = kind == "gitlab"
        self.prefix = "/api/v4" if self.gitlab else "/api/v3"
        self.url = f"http://127.0.0.1:{self.server_port}{self.prefix}"
        self.link_url = self.url
        self.login = "project_1_bot" if self.gitlab else ACTIONS_BOT
        self.read_only = False
        self.pulls = [{"number": NUMBER, "sha": HEAD, "owner": "acme", "branch": "topic"}]
        self.comments, self.faults, self.requests = [], [], []
        self._last_id = 1000

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def environment(self):
        if self.gitlab:
            return {"CI_API_V4_URL": self.url, "GITLAB_TOKEN": TOKEN}
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN}

    def add(self, body, author=None):
        self._last_id += 1
        comment = {"id": self._last_id, "author": author or self.login, "body": body}
        self.comments.append(comment)
        return comment

    @property
    def edit(self):
        return "PUT" if self.gitlab else "PATCH"

    @property
    def writes(self):
        return [method for method, _ in self.requests if method != "GET"]

    def answer(self, method, path, query, headers, payload):
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"message": "401 Unauthorized" if self.gitlab else "Bad credentials"}
        if method != "GET" and self.read_only:
            return 403, {}, {"error": "insufficient_scope"} if self.gitlab else _NOT_FOR_APPS
        if path == "/user" and self.login.endswith("[bot]"):
            return 403, {}, _NOT_FOR_APPS
        if path == "/user":
            return 200, {}, {"id": 1, "username" if self.gitlab else "login": self.login}
        if self.gitlab:
            pulls = "/projects/(?:42|acme%2Ffirmware)/merge_requests"
            thread = one = f"{pulls}/{NUMBER}/notes"
        else:
            pulls = f"/repos/{REPO}/pulls"
            thread, one = (f"/repos/{REPO}/issues/{part}comments" for part in (f"{NUMBER}/", ""))
        if re.fullmatch(pulls, path):
            return self._page(path, query, self._open_pulls(query))
        if re.fullmatch(f"{pulls}/{NUMBER}", path):
            return 200, {}, self._pull(self.pulls[0])
        if re.fullmatch(thread, path) and method == "GET":
            newest_first = self.gitlab and query.get("sort") != "asc"
            listed = self.comments[:: -1 if newest_first else 1]
            return self._page(path, query, [self._comment(comment) for comment in listed])
        if re.fullmatch(thread, path) and method == "POST":
            return self._store(201, None, payload["body"])
        for comment in self.comments:
            if re.fullmatch(f"{one}/{comment['id']}", path) and method == self.edit:
                return self._store(200, comment, payload["body"])
            if re.fullmatch(f"{one}/{comment['id']}", path) and method == "DELETE":
                self.comments.remove(comment)
                return 204, {}, None
        return 404, {}, {"message": "Not Found"}

    def _store(self, status, comment, body):
        if len(body) > (1_000_000 if self.gitlab else 65_536):
            return 422, {}, {"message": "Validation Failed"}
        comment = comment or self.add("")
        comment["body"] = body.strip() if self.gitlab else body
        return status, {}, self._comment(comment)

    def _comment(self, comment):
        shown = {"id": comment["id"], "body": comment["body"]}
        if self.gitlab:
            return {**shown, "author": {"username": comment["author"]}, "system": False}
        kind = "Bot" if comment["author"].endswith("[bot]") else "User"
        return {**shown, "user": {"login": comment["author"], "type": kind}}

    def _open_pulls(self, query):
        return [
            self._pull(pull)
            for pull in self.pulls
            if query.get("head") in (None, f"{pull['owner']}:{pull['branch']}")
            and query.get("source_branch") in (None, pull["branch"])
        ]

    def _pull(self, pull):
        if self.gitlab:
            return {"id": 9000, "iid": pull["number"], "sha": pull["sha"]}
        repo = {"full_name": f"{pull['owner']}/firmware"}
        head = {"sha": pull["sha"], "ref": pull["branch"], "repo": repo}
        return {"number": pull["number"], "head": head, "merge_commit_sha": None}

    def _page(self, path, query, items):
        size = min(int(query.get("per_page", 20 if self.gitlab else 30)), 100)
        page = int(query.get("page", 1))
        more = page * size < len(items)
        headers = {"x-next-page": str(page + 1) if more else ""} if self.gitlab else {}
        if more and self.link_url:
            following = urlencode({**query, "page": page + 1})
            headers["Link"] = f'<{self.link_url}{path}?{following}>; rel="next"'
        return 200, headers, items[(page - 1) * size : page * size]


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        forge, url = self.server, urlsplit(self.path)
        forge.requests.append((self.command, self.path))
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        fault = next((fault for fault in forge.faults if fault.method == self.command), None)
        if fault is None or fault.applied:
            path, query = url.path.removeprefix(forge.prefix), dict(parse_qsl(url.query))
            status, headers, body = forge.answer(self.command, path, query, self.headers, payload)
        if fault:
            forge.faults.remove(fault)
            if fault.then:
                fault.then()
            status, headers, body = fault.status, fault.headers, fault.body
        if status is not None:
            content = b"" if body is None else json.dumps(body).encode()
            self.send_response_only(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

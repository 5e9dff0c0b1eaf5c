"""A real Gitea on loopback, with enough of its runners' protocol to be handed a job."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

OWNER = "acme"
_SETTINGS = """
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[api]
; Lists are short, so that a few entries need a second page.
DEFAULT_PAGING_NUM = 2
MAX_RESPONSE_ITEMS = 2
[log]
LEVEL = Warn
"""


def wait_for(get, seconds=120):
    """The first result of `get` that is true. Gitea does much of its work in queues."""
    deadline = time.monotonic() + seconds
    while not (found := get()):
        assert time.monotonic() < deadline, "Gitea did not get that far"
        time.sleep(0.1)
    return found


@contextmanager
def running_gitea(program):
    with tempfile.TemporaryDirectory(prefix="gitea-") as name, socket.socket() as free:
        home = Path(name)
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        (home / "app.ini").write_text(_SETTINGS.format(port=port))
        options = {"cwd": home, "env": {"PATH": os.environ["PATH"], "HOME": name}}
        if os.name == "posix" and os.geteuid() == 0:
            # Gitea refuses to run as root, and another user may not reach root's folders.
            program = shutil.copy(program, home)
            for path in (home, home / "app.ini"):
                shutil.chown(path, "nobody")
            options["user"] = "nobody"
            options["env"]["USER"] = "nobody"
        command = [program, "--work-path", name, "--config", home / "app.ini"]

        def administer(*arguments):
            done = subprocess.run([*command, *arguments], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr

        password = secrets.token_hex()
        administer("migrate")
        account = ("--username", OWNER, "--password", password, "--email", f"{OWNER}@example.com")
        administer("admin", "user", "create", "--admin", *account)
        free.close()
        with (
            subprocess.Popen([*command, "web"], **options) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as http,
        ):

            def is_up():
                assert server.poll() is None, "Gitea has stopped"
                with suppress(httpx.TransportError):
                    return http.get("/api/healthz").is_success

            try:
                wait_for(is_up)
                yield Gitea(http, password)
            finally:
                server.kill()


class Gitea:
    def __init__(self, http, password):
        self._http, self._password = http, password
        self.url = str(http.base_url).rstrip("/")
        self.token = self.new_token(OWNER, "all")

    def call(self, method, path, payload=None, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        reply = self._http.request(method, f"/api/v1{path}", json=payload, headers=headers)
        assert reply.is_success, reply.text
        return reply.json() if "json" in reply.headers.get("content-type", "") else reply.text

    def new_token(self, user, *scopes):
        payload = {"name": secrets.token_hex(4), "scopes": scopes}
        login = (user, self._password)
        reply = self._http.post(f"/api/v1/users/{user}/tokens", json=payload, auth=login)
        return reply.raise_for_status().json()["sha1"]

    def new_runner(self, repo):
        """Returns a function that waits for the repository's next job, as a runner gets it."""

        def ask(method, payload, headers=None):
            path = f"/api/actions/runner.v1.RunnerService/{method}"
            return self._http.post(path, json=payload, headers=headers).raise_for_status().json()

        token = self.call("POST", f"/repos/{repo}/actions/runners/registration-token")["token"]
        runner = ask("Register", {"name": "test", "token": token, "labels": ["ubuntu-latest"]})
        known = {f"x-runner-{name}": runner["runner"][name] for name in ("uuid", "token")}
        return lambda: wait_for(lambda: ask("FetchTask", {}, known).get("task"))

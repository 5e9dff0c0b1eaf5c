"""The comment on a real Gitea, with the events and tokens that it gives its jobs."""

import base64
import json
import re
import secrets
import shlex

import pytest

from sizer.render.document import Column, Document, Line, Name, Paragraph, Table
from sizer.render.formats.markdown import draw_markdown
from tests.bot.act import WORKFLOW, Act
from tests.bot.gitea import OWNER, running_gitea, wait_for
from tests.bot.hostile import HOSTILE
from tests.bot.rendered import LAYOUT_TAGS
from tests.bot.reports import check, image, save
from tests.cli import COMMAND


class Repository:
    def __init__(self, gitea):
        self.gitea = gitea
        made = gitea.call("POST", "/user/repos", {"name": secrets.token_hex(4)})
        self.name, self.url = made["full_name"], made["clone_url"]
        self.next_job = gitea.new_runner(self.name)

    def call(self, method, path, payload=None, token=None):
        return self.gitea.call(method, f"/repos/{self.name}{path}", payload, token)

    def commit(self, path, text="text", **branches):
        content = base64.b64encode(text.encode()).decode()
        made = self.call("POST", f"/contents/{path}", {"content": content, **branches})
        return made["commit"]["sha"]

    def open_pull_request(self, branch):
        return self.call("POST", "/pulls", {"head": branch, "base": "main", "title": "T"})["number"]

    def comments(self, number):
        return self.call("GET", f"/issues/{number}/comments")

    def job_for(self, commit):
        """Its `github` context."""
        while (context := self.next_job()["context"])["sha"] != commit:
            pass
        return context


def variables_of(job):
    names = ("api_url", "base_ref", "event_name", "ref", "repository", "run_id", "sha", "token")
    return {f"GITHUB_{name.upper()}": job[name] for name in names}


@pytest.fixture(scope="module")
def gitea(program):
    program("git")
    with running_gitea(program("gitea")) as server:
        yield server


@pytest.fixture
def waits():
    """The pauses are real here."""


@pytest.fixture
def report(tmp_path):
    return lambda name: save(tmp_path / f"{name}.json", check(image(name)))


def test_a_comment_is_posted_updated_and_left_alone_when_stale(gitea, comment, report, tmp_path):
    repository = Repository(gitea)
    repository.commit("README")
    workflow = WORKFLOW.read_text(encoding="utf-8")
    old = repository.commit(".github/workflows/size.yml", workflow, new_branch="topic")
    number = repository.open_pull_request("topic")
    first = repository.job_for(old)

    def run(job, name, **variables):
        (tmp_path / "event").write_text(json.dumps(job["event"]))
        variables = variables_of(job) | variables
        done = comment(report(name), GITHUB_EVENT_PATH=tmp_path / "event", **variables)
        assert done.code == 0, done.err
        return done.err

    forged = {"body": "<!-- sizer key=default run=999.1 -->\nforged"}
    others = [repository.call("POST", f"/issues/{number}/comments", forged) for _ in range(3)]
    assert run(first, "first") == f"Posted the comment on {repository.name}#{number}.\n"
    *_, posted = repository.comments(number)
    assert posted["user"]["login"] == "gitea-actions" and "`first`" in posted["body"]
    assert "is up to date" in run(first, "first")

    second = repository.job_for(repository.commit("more", branch="topic"))
    assert "Updated the comment" in run(second, "second")
    *_, updated = repository.comments(number)
    assert updated["id"] == posted["id"] and "`second`" in updated["body"]

    # Gitea has cancelled the first job, which may end its token.
    first["token"] = second["token"]
    assert "stale" in run(first, "late")
    assert "stale" in run(first, "begun-again", GITHUB_RUN_ID=999)
    bodies = [each["body"] for each in repository.comments(number)]
    assert bodies == [each["body"] for each in (*others, updated)]


def test_another_ci_system_comments_with_an_access_token(gitea, comment, report):
    repository = Repository(gitea)
    repository.commit("README")
    head = repository.commit("more", new_branch="topic")
    number = repository.open_pull_request("topic")
    # These have the same head, and fill the first page of the list.
    for twin in ("twin-1", "twin-2"):
        repository.call("POST", "/branches", {"new_branch_name": twin, "old_ref_name": "topic"})
        repository.open_pull_request(twin)

    def run(name, *scopes):
        return comment(
            report(name),
            GITHUB_API_URL=f"{gitea.url}/api/v1",
            GITHUB_TOKEN=gitea.new_token(OWNER, "read:repository", *scopes),
            GITHUB_REPOSITORY=repository.name,
            GITHUB_REF="refs/heads/topic",
            GITHUB_SHA=head,
        )

    refused = run("refused", "read:issue")
    assert refused.code == 2 and "needs the scope write:issue" in refused.err
    assert "Posted the comment" in run("first", "write:issue", "read:user").err
    (posted,) = repository.comments(number)

    # This token may not ask whose it is.
    assert f"--author '{OWNER}'" in run("second", "write:issue").err
    (updated,) = repository.comments(number)
    assert updated["id"] == posted["id"] and "`second`" in updated["body"]


@pytest.mark.parametrize("face", [str, Name])
def test_names_stay_text(gitea, face):
    parts = [(face(text),) for text in (*HOSTILE, f"@{OWNER}")]
    table = Table((Column("a"), Column("b")), tuple(Line((each, "end")) for each in parts))
    text = draw_markdown(Document("", (*map(Paragraph, parts), table)))
    html = gitea.call("POST", "/markup", {"Text": text, "Mode": "comment", "Context": "/a/b"})
    assert set(re.findall(r"<(\w+)", html)) <= LAYOUT_TAGS
    assert html.count(">end</td>") == len(parts)


def test_the_example_under_act_as_a_job_of_giteas(gitea, project, program):
    act = Act(program("act"), project.folder / "act")
    repository = Repository(gitea)
    project.git("switch", "topic")
    (project.origin / ".gitea/workflows").mkdir(parents=True)
    (project.origin / ".gitea/workflows/size.yml").write_bytes(WORKFLOW.read_bytes())
    head = project.commit("m4-leak")
    authorized = f"http.extraHeader=Authorization: Bearer {gitea.token}"
    project.git("-c", authorized, "push", repository.url, "main", "topic")
    wait_for(lambda: not repository.call("GET", "")["empty"])
    number = repository.open_pull_request("topic")

    job = repository.job_for(head)
    done = act.run(
        project.origin,
        repository.url,
        job["event_name"],
        job["event"],
        job["token"],
        BUILD_LOG=project.folder / "builds",
        REAL_SIZER=shlex.join(COMMAND),  # here each step starts a process, as in a real job
        **variables_of(job),
    )
    assert done.returncode == 1, done.stdout
    (posted,) = repository.comments(number)
    assert "**❌ Over budget:** `m4`." in posted["body"] and "+2,556 B" in posted["body"]
    assert f"Base `{project.base[:12]}`, head `{head[:12]}`." in posted["body"]

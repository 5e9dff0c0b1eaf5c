"""Finding the own comment, and the order of runs."""

import json

import pytest

from tests.bot.reports import broken, check, image, save, unchanged
from tests.bot.stand_in import HEAD, NUMBER, OLD, REPO, Fault

TARGET = ("--repo", REPO, "--pr", NUMBER)
MARKER = "<!-- sizer key=default -->\n"


@pytest.fixture
def report(tmp_path):
    def write(name="c6", **fields):
        return save(tmp_path / f"{name}.json", check(image(name), **fields))

    return write


@pytest.fixture
def event(tmp_path):
    def write(**payload):
        (tmp_path / "event").write_text(json.dumps(payload))
        return {"GITHUB_EVENT_PATH": tmp_path / "event", "GITHUB_REPOSITORY": REPO}

    return write


@pytest.fixture
def ci(forge, event):
    """The variables of one run for the pull request."""

    def variables(run, commit=HEAD, attempt=1):
        if forge.gitlab:
            ids = {"CI_PIPELINE_ID": run, "CI_JOB_ID": attempt, "CI_COMMIT_SHA": commit}
            return {"CI_MERGE_REQUEST_PROJECT_ID": 42, "CI_MERGE_REQUEST_IID": NUMBER, **ids}
        pull = event(pull_request={"number": NUMBER, "head": {"sha": commit}})
        return {"GITHUB_RUN_ID": run, "GITHUB_RUN_ATTEMPT": attempt, **pull}

    return variables


def test_creates_then_updates_then_leaves_alone(forge, comment, report):
    assert comment(report("first"), *TARGET).code == 0
    assert comment(report("second"), *TARGET).code == 0
    done = comment(report("second"), *TARGET)
    assert (done.code, done.out) == (0, "")
    assert forge.writes == ["POST", forge.edit]
    (posted,) = forge.comments
    assert posted["body"].strip() == comment(report("second"), "--dry-run").out.strip()


def test_updates_on_a_later_page(forge, comment, report):
    for n in range(260):
        forge.add(MARKER + "old" if n == 230 else "looks good", None if n == 230 else "reviewer")
    assert comment(report(), *TARGET).code == 0
    assert forge.writes == [forge.edit]
    assert "`c6`" in forge.comments[230]["body"]


def test_gitlab_pages_without_link_headers(gitlab, comment, report):
    gitlab.link_url = None
    for n in range(101):
        gitlab.add(MARKER if n == 100 else "note")
    comment(report(), *TARGET)
    assert gitlab.writes == ["PUT"]


@pytest.mark.parametrize("author", ["stranger", "other-app[bot]", "github-actions"])
def test_another_authors_marker_is_neither_edited_nor_obeyed(forge, comment, report, ci, author):
    forged = f"<!-- sizer key=default commit={HEAD} run=999999.1 -->\nforged"
    forge.add(forged, author)
    comment(report(), **ci(5))
    assert forge.writes == ["POST"]
    assert forge.comments[0]["body"] == forged


def test_a_quoted_marker_by_the_same_bot_is_left(forge, comment, report):
    forge.add(f"The description says:\n{MARKER}")
    comment(report(), *TARGET)
    assert forge.writes == ["POST"]


def test_each_key_has_its_comment(forge, comment, report):
    keys = ["boards", "boards-2", "nightly --> é build"]
    for name in ("first", "second"):
        for key in keys:
            assert comment(report(name), *TARGET, "--key", key).code == 0
    assert forge.writes == ["POST"] * 3 + [forge.edit] * 3
    assert all(found["body"].count("-->") == 1 for found in forge.comments)


def test_a_personal_token_knows_its_own_name(github, comment, report):
    github.add(MARKER + "by the workflow")
    github.login = "maintainer"
    comment(report("first"), *TARGET)
    comment(report("second"), *TARGET)
    assert github.writes == ["POST", "PATCH"]
    assert github.comments[0]["body"].endswith("by the workflow")


def test_an_apps_token_is_told_to_name_itself(github, comment, report):
    github.login = "sizes[bot]"
    github.faults = [Fault("POST", None, applied=True)]
    assert "--author 'sizes[bot]'" in comment(report("first"), *TARGET).err
    comment(report("second"), *TARGET, "--author", "sizes[bot]")
    assert github.writes == ["POST", "PATCH"]


@pytest.mark.parametrize(
    ("run", "commit", "attempt", "wins"),
    [
        (19, OLD, 1, False),  # finished late
        (19, OLD, 5, False),  # re-run of an old commit
        (21, OLD, 1, False),  # fresh run of an old commit
        (19, HEAD, 3, False),
        (20, HEAD, 1, False),  # earlier attempt
        (20, HEAD, 3, True),
        (100, HEAD, 1, True),
    ],
)
def test_only_a_newer_run_overwrites(forge, comment, report, ci, run, commit, attempt, wins):
    comment(report("first"), **ci(20, HEAD, 2))
    done = comment(report("second"), **ci(run, commit, attempt))
    assert done.code == 0
    assert ("`second`" in forge.comments[0]["body"]) == wins == ("stale" not in done.err)
    assert len(forge.comments) == 1


def test_a_push_overwrites_the_comment_of_the_commit_before(forge, comment, report, ci):
    comment(report("first"), **ci(20, OLD))
    comment(report("second"), **ci(21, HEAD))
    assert "`second`" in forge.comments[0]["body"]


def test_without_ci_the_pull_requests_head_decides(forge, comment, report):
    comment(report("first", head_commit=OLD), *TARGET)
    comment(report("second", head_commit=HEAD), *TARGET)
    assert "stale" in comment(report("third", head_commit=OLD), *TARGET).err
    assert "`second`" in forge.comments[0]["body"]


def test_a_retried_update_looks_again_for_a_newer_run(forge, comment, report, ci):
    own = forge.add(MARKER + "old")
    newer = f"<!-- sizer key=default commit={HEAD} run=21.1 -->\nnewer"
    forge.faults = [Fault(forge.edit, 503, then=lambda: own.update(body=newer))]
    comment(report(), **ci(20))
    assert own["body"] == newer


@pytest.mark.parametrize(("rival", "kept"), [(19, "`c6`"), (21, "rival")])
def test_two_runs_that_post_at_once_leave_one_comment(forge, comment, report, ci, rival, kept):
    body = f"<!-- sizer key=default commit={HEAD} run={rival}.1 -->\nrival"
    forge.faults = [Fault("POST", 201, applied=True, then=lambda: forge.add(body))]
    comment(report(), **ci(20))
    (left,) = forge.comments
    assert kept in left["body"]


def test_skip_unchanged_is_silent_until_there_is_something_to_say(forge, comment, tmp_path):
    calm = save(tmp_path / "calm.json", check(unchanged()))
    warned = save(tmp_path / "warned.json", check(unchanged(rules=(broken(warn=True),))))
    comment(calm, *TARGET, "--skip-unchanged")
    assert forge.writes == []
    comment(warned, *TARGET, "--skip-unchanged")
    comment(calm, *TARGET, "--skip-unchanged")
    assert forge.writes == ["POST", forge.edit]
    assert "No size change" in forge.comments[0]["body"]


def workflow_run(commit=HEAD, run=20):
    fork = {"full_name": "fork/firmware"}
    return {
        "id": run,
        "run_attempt": 1,
        "head_sha": commit,
        "head_branch": "main",
        "head_repository": fork,
        "pull_requests": [],
    }


def test_workflow_run_finds_the_pull_request_and_ignores_the_reports_word(
    github, comment, report, event
):
    github.pulls[0].update(owner="fork", branch="main")
    github.pulls.append({"number": 8, "sha": HEAD, "owner": "copycat", "branch": "main"})
    path = report(head_commit="c" * 40)
    path.write_text(json.dumps({**json.loads(path.read_text()), "pr": 8, "repo": "acme/other"}))
    done = comment(path, **event(workflow_run=workflow_run()), GITHUB_RUN_ID=99, GITHUB_SHA=OLD)
    assert done.code == 0
    assert github.comments[0]["body"].startswith(f"<!-- sizer key=default commit={HEAD} run=20.1 ")


def test_workflow_run_for_a_replaced_commit_posts_nothing(github, comment, report, event):
    github.pulls[0].update(owner="fork", branch="main")
    done = comment(report(), **event(workflow_run=workflow_run(OLD)))
    assert (done.code, github.writes) == (0, [])
    assert "No open pull request" in done.err


def test_two_pull_requests_with_one_head_need_a_choice(github, comment, report, event):
    github.pulls = [{"number": n, "sha": HEAD, "owner": "fork", "branch": "main"} for n in (7, 8)]
    done = comment(report(), **event(workflow_run=workflow_run()))
    assert (done.code, github.writes) == (2, [])
    assert "7, 8" in done.err
    assert comment(report(), "--pr", 7, **event(workflow_run=workflow_run())).code == 0


def test_a_branchs_pipeline_finds_its_pull_request(forge, comment, report):
    gitlab = {"CI_PROJECT_ID": 42, "CI_COMMIT_REF_NAME": "topic", "CI_COMMIT_SHA": HEAD}
    github = {"GITHUB_REPOSITORY": REPO, "GITHUB_REF": "refs/heads/topic", "GITHUB_SHA": HEAD}
    comment(report(), **gitlab if forge.gitlab else github)
    assert forge.writes == ["POST"]


def test_exit_code_follows_the_comment(forge, comment, tmp_path):
    failed = save(tmp_path / "failed.json", check(image(rules=(broken(),))))
    assert comment(failed, *TARGET, "--exit-code").code == 1
    assert forge.writes == ["POST"]
    assert comment(failed, *TARGET).code == 0


def test_dry_run_sends_nothing(forge, comment, report, ci):
    assert comment(report(), "--dry-run", **ci(5)).out.startswith("<!-- sizer key=default")
    assert forge.requests == []

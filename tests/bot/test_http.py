"""Limits, faults, and where the token goes."""

import threading

import pytest

from sizer.forge import api
from tests.bot.reports import check, image, save
from tests.bot.stand_in import NUMBER, REPO, TOKEN, Fault, StandIn

NOW, THEN = "Tue, 14 Nov 2023 22:13:20 GMT", 1_700_000_000


@pytest.fixture
def post(comment, tmp_path):
    report = save(tmp_path / "report.json", check(image()))

    def run(*arguments, **environment):
        done = comment(report, "--repo", REPO, "--pr", NUMBER, *arguments, **environment)
        assert TOKEN not in done.out + done.err
        return done

    return run


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (429, {"Retry-After": 7}, "", 7),
        (403, {"Retry-After": 9}, "", 9),
        (503, {"Retry-After": "Tue, 14 Nov 2023 22:13:30 GMT"}, "", 11),
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": THEN + 40}, "", 41),
        (429, {"RateLimit-Remaining": 0, "RateLimit-Reset": THEN + 20}, "", 21),
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": THEN - 5}, "", 1),
        (403, {}, "You have exceeded a secondary rate limit.", 60),
        (429, {"Retry-After": "soon"}, "", 60),
    ],
)
def test_waits_as_long_as_it_is_told(github, post, waits, method, status, headers, message, wait):
    github.faults = [Fault(method, status, {"Date": NOW, **headers}, {"message": message})]
    assert post().code == 0
    assert (waits, len(github.comments)) == ([wait], 1)


def test_a_long_limit_is_reported_at_once(forge, post, waits):
    forge.faults = [Fault("GET", 429, {"Retry-After": 3000})]
    done = post()
    assert (done.code, waits, len(forge.requests)) == (2, [], 1)
    assert "3,000 s" in done.err


def test_server_errors_are_retried_with_growing_waits(forge, post, waits):
    forge.faults = [Fault("GET", 500), Fault("GET", None), Fault("POST", 502)]
    assert post().code == 0
    assert (waits, len(forge.comments)) == ([0.5, 1, 2], 1)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_retries_end(forge, post, waits, method):
    forge.faults = [Fault(method, 503) for _ in range(50)]
    done = post()
    assert (done.code, len(waits), len(forge.faults)) == (2, 5, 44)
    assert "503" in done.err


@pytest.mark.parametrize("status", [None, 502])
def test_a_lost_reply_makes_no_duplicate(forge, post, status):
    forge.faults = [Fault("POST", status, applied=True)]
    assert post().code == 0
    assert (forge.writes, len(forge.comments)) == (["POST"], 1)


def test_a_silent_server_times_out(forge, post, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT", 0.5)
    over = threading.Event()
    forge.faults = [Fault("POST", None, applied=True, then=over.wait)]
    done = post()
    over.set()
    assert (done.code, len(forge.comments)) == (0, 1)
    assert "timed out" in done.err


def test_a_comment_deleted_meanwhile_is_posted_again(forge, post):
    forge.add("<!-- sizer key=default -->")
    forge.faults = [Fault(forge.edit, 404, then=forge.comments.clear)]
    assert post().code == 0
    assert forge.writes == [forge.edit, "POST"]


def test_a_read_only_token_points_to_the_fork_recipe(forge, post, waits):
    forge.read_only = True
    done = post()
    assert (done.code, waits) == (2, [])
    assert "fork recipe in docs/ci.md" in done.err


def test_a_403_with_quota_left_is_no_rate_limit(github, post, waits):
    headers = {"x-ratelimit-remaining": 999, "x-ratelimit-reset": THEN}
    github.faults = [Fault("POST", 403, headers)]
    assert (post().code, waits) == (2, [])


def test_a_page_link_does_not_lead_to_another_host(forge, post):
    with StandIn("github") as other:
        forge.link_url = other.url
        for n in range(101):
            forge.add("<!-- sizer key=default -->" if n == 100 else "text")
        assert post().code == 0
    assert (other.requests, forge.writes) == ([], [forge.edit])


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_redirect_does_not_lead_to_another_host(forge, post, method):
    with StandIn("github") as other:
        forge.faults = [Fault(method, 307, {"Location": f"{other.url}/user"})]
        done = post()
    assert (done.code, other.requests) == (2, [])
    assert "another host" in done.err


def test_a_renamed_repository_is_followed(github, post):
    moved = f"{github.url}/repos/{REPO}/issues/{NUMBER}/comments"
    github.faults = [Fault("POST", 301, {"Location": moved})]
    assert (post().code, len(github.comments)) == (0, 1)


def test_endless_pages_and_redirects_end(github, post, monkeypatch):
    monkeypatch.setattr(api, "MAX_PAGES", 3)
    for headers, status in (({"Link": '<?page=1>; rel="next"'}, 200), ({"Location": "/x"}, 302)):
        github.faults = [Fault("GET", status, headers, []) for _ in range(20)]
        assert "more than" in post("--author", "me").err
    assert github.writes == []


def test_a_servers_words_are_quoted_safely(forge, post):
    forge.faults = [Fault("POST", 422, body={"message": f"Bearer {TOKEN}\n  ::error::x ##[a]"})]
    done = post()
    assert done.code == 2
    assert done.err.count("\n") == 1
    assert "##[" not in done.err


def test_a_reply_of_another_shape_is_an_error(forge, post):
    forge.faults = [Fault("GET", 200, body="<html>Sign in</html>")]
    assert "not what the forge's API gives" in post().err


@pytest.mark.parametrize(
    ("token", "cause"),
    [("", "is not set"), ("expired", "is valid"), (f"{TOKEN}\nx", "character"), ("é", "character")],
)
def test_unusable_tokens(forge, post, token, cause):
    done = post(**{"GITLAB_TOKEN" if forge.gitlab else "GITHUB_TOKEN": token})
    assert (done.code, forge.writes) == (2, [])
    assert cause in done.err


def test_a_pasted_tokens_line_end_is_dropped(github, post):
    assert post(GITHUB_TOKEN=f"{TOKEN}\r\n", GITHUB_API_URL=f"{github.url}/").code == 0


@pytest.mark.parametrize("token", ["", "job-token"])
def test_the_gitlab_job_token_is_explained(gitlab, post, token):
    done = post(GITLAB_TOKEN=token, CI_JOB_TOKEN="job-token")
    assert (done.code, gitlab.requests) == (2, [])
    assert "CI_JOB_TOKEN cannot post" in done.err


def test_an_address_with_a_password_is_refused_unquoted(github, post):
    done = post(GITHUB_API_URL=github.url.replace("//", f"//me:{TOKEN}@"))
    assert (done.code, github.requests) == (2, [])


@pytest.mark.parametrize("repo", ["firmware", "acme/..", "acme/firmware?x", "acme/fw/issues"])
def test_a_repository_cannot_change_the_route(github, post, repo):
    assert (post("--repo", repo).code, github.requests) == (2, [])


def test_an_unknown_pull_request(forge, post):
    assert "Check --repo and --pr" in post("--pr", 8).err

"""The action's shell steps in a simulated job, and the example workflows."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.bot.project import Project
from tests.bot.runner import ACTION
from tests.bot.stand_in import NUMBER, REPO, TOKEN
from tests.paths import ROOT

EXAMPLES = ROOT / "examples"


def test_a_pull_request_gets_its_comment_and_then_fails(project, github):
    job = project.pull_request()
    assert job.code == 1, job.log
    (posted,) = github.comments
    assert posted["body"] == job.summary
    # 10,232 - 7,676, from tests/firmware/README.md.
    assert "**❌ Over budget:** `m4`." in job.summary and "+2,556 B" in job.summary
    assert f"Base `{project.base[:12]}`" in job.summary
    assert "\n::error title=sizer%3A m4%2C max_growth::" in job.log
    assert TOKEN not in job.log + "".join(project.builds)
    assert (Path(job.output("snapshots")) / "m4.json").is_file()

    with_base = len(project.builds)
    assert project.pull_request().code == 1
    assert len(project.builds) == with_base // 2
    assert not (job.workspace / ".sizer-cache").exists()
    assert len(github.comments) == 1


def test_a_push_to_main_caches_the_base(project, github):
    pushed = project.job("push", "refs/heads/main", project.base, {"before": project.first}, {})
    assert (pushed.code, github.requests) == (0, []), pushed.log
    assert f"Base `{project.first[:12]}`" in pushed.summary
    assert f"Taking m4 at {project.base[:12]} from the cache" in project.pull_request().log


def test_a_push_caches_the_base_also_where_an_earlier_step_has_left_files(project):
    project.left_by_a_step = "out/restored.o"
    project.job("push", "refs/heads/main", project.base, {"before": project.first}, {})
    project.left_by_a_step = None
    assert f"Taking m4 at {project.base[:12]} from the cache" in project.pull_request().log


@pytest.mark.parametrize("is_kept", [True, False])
def test_the_commit_before_a_force_push(project, is_kept):
    project.git("switch", "--detach", project.first)
    dropped = project.commit("m4-leak") if is_kept else "d" * 40
    pushed = project.job("push", "refs/heads/main", project.base, {"before": dropped}, {})
    assert pushed.code == 0, pushed.log
    assert f"Base `{project.first[:12]}`" in pushed.summary
    assert ("The push has replaced" in pushed.log) != is_kept


@pytest.mark.parametrize(("images", "code"), [("m4", 1), ("twin", 0)])
def test_a_merge_queue_gets_the_verdict_and_no_comment(project, github, tmp_path, images, code):
    project.git("switch", "--detach", project.base)
    ahead = project.commit("m4-fixed")  # an entry before this one, which main does not have yet
    queued = project.commit("m4-leak")
    ref = f"refs/heads/gh-readonly-queue/main/pr-{NUMBER}-{ahead}"
    project.git("update-ref", ref, queued)
    event = {"merge_group": {"base_sha": ahead, "head_sha": queued}}
    job = project.job("merge_group", ref, queued, event, {"images": images})
    assert (job.code, github.requests) == (code, []), job.log
    assert f"Base `{ahead[:12]}`, head `{queued[:12]}`." in job.summary

    inputs = {"images": images, "reports": job.output("report")}
    together = project.job("merge_group", ref, queued, event, inputs)
    assert (together.code, github.requests) == (code, []), together.log


def test_a_job_on_a_head_that_has_merged_main_counts_all_of_its_growth(project):
    """That is Gitea's checkout. The first parent is then the branch, which has grown already."""
    project.git("switch", "main")
    project.git("commit", "--allow-empty", "-m", "later")
    later = project.git("rev-parse", "HEAD")
    project.git("switch", "topic")
    project.git("merge", "main", "-m", "Merge branch 'main' into topic")
    head = project.git("rev-parse", "HEAD")
    event = {"pull_request": {"number": NUMBER, "head": {"sha": head}}}
    job = project.job("pull_request", f"refs/pull/{NUMBER}/head", head, event, {"images": "m4"})
    assert job.code == 1, job.log
    assert f"Base `{later[:12]}`" in job.summary


def test_a_pull_request_cannot_bring_its_own_cache(project):
    project.pull_request(images="m4")
    (entry,) = (project.folder / "caches").glob("*/*")
    project.git("switch", "topic")
    shutil.move(entry, project.origin / ".sizer-cache")
    project.git("add", "--force", ".sizer-cache")
    project.head = project.commit("m4-leak")
    job = project.pull_request(checkout=project.head, images="m4")
    assert f"Building m4 at {project.base[:12]}" in job.log


def test_a_checkout_that_another_user_owns(project):
    project.variables = {"CI": "true", "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    job = project.pull_request()
    assert job.code == 1 and f"Base `{project.base[:12]}`" in job.summary, job.log


def test_a_checkout_of_the_head_is_deepened_to_the_merge_base(project):
    job = project.pull_request(checkout=project.head, images="twin")
    assert job.code == 0, job.log
    assert f"Base `{project.base[:12]}`, head `{project.head[:12]}`." in job.summary


def test_a_read_only_token_leaves_the_verdict_to_the_gate(project, github):
    github.read_only = True
    job = project.pull_request(images="twin")
    assert job.code == 0, job.log
    assert "fork recipe" in job.log and "::warning title=sizer::No comment" in job.log


def test_a_matrix_and_the_fork_recipe_comment_from_reports(project, github, tmp_path):
    part = project.pull_request(images="twin", comment="false")
    assert (part.code, github.requests) == (0, [])
    reports = tmp_path / "reports"
    reports.mkdir()
    shutil.copy(part.output("report"), reports)
    assert project.pull_request(reports=str(reports)).code == 2
    assert "no report for `m4`" in github.comments[0]["body"]

    source = {"id": 50, "head_sha": project.head, "head_branch": "topic"}
    event = {"workflow_run": {**source, "head_repository": {"full_name": REPO}}}
    inputs = {"reports": str(tmp_path / "nothing downloaded")}
    relay = project.job("workflow_run", "refs/heads/main", project.base, event, inputs)
    assert (relay.code, project.builds) == (0, [])
    assert "stopped without a result" in github.comments[0]["body"]


def test_inputs_are_never_run_and_a_stopped_check_is_reported(project, github):
    nasty = "$(touch ran) `touch ran`; touch ran \"' --x"
    job = project.pull_request(budget=nasty, base=nasty, images=nasty, key=nasty)
    assert job.code == 2
    assert not list(project.folder.rglob("ran"))
    assert "Size check incomplete" in github.comments[0]["body"]


def test_the_scripts_hold_no_expression_and_pass_shellcheck(program):
    for step in ACTION["runs"]["steps"]:
        script = step.get("run", "")
        assert "${{" not in script
        done = subprocess.run(
            [program("shellcheck"), "--shell=bash", "-"], input=script.encode(), capture_output=True
        )
        assert done.returncode == 0, done.stdout.decode()


def test_actionlint_passes_the_examples(program, tmp_path):
    """As a local action, its metadata and the inputs and outputs in use are checked too."""
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    for example in set(EXAMPLES.glob("*.yml")) - {EXAMPLES / "gitlab-ci.yml"}:
        text = example.read_text(encoding="utf-8")
        (workflows / example.name).write_text(text)
        (workflows / f"local-{example.name}").write_text(text.replace("OWNER/sizer@REF", "./"))
    assert len(list(workflows.iterdir())) == 8
    done = subprocess.run([program("actionlint")], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["one-job", "matrix", "fork-check"])
def test_a_merge_queue_sets_off_each_example_that_checks(name):
    """A queue waits for ever for a required check that is not run."""
    text = (EXAMPLES / f"{name}.yml").read_text(encoding="utf-8")
    assert "merge_group" in yaml.load(text, yaml.BaseLoader)["on"]


def test_the_gitlab_examples_scripts(tmp_path, gitlab, sizer_command):
    project = Project(tmp_path, gitlab, sizer_command)
    project.git("switch", "topic")
    variables = os.environ | {
        "BUILD_LOG": str(tmp_path / "builds"),
        "CI_COMMIT_SHA": project.head,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": project.base,
        "CI_MERGE_REQUEST_IID": str(NUMBER),
        "CI_MERGE_REQUEST_PROJECT_ID": "42",
    }
    jobs = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text(encoding="utf-8"))
    for name, code in (("size", 1), ("size-comment", 0)):
        script = "\n".join([f'sizer() {{ {sizer_command} "$@"; }}', *jobs[name]["script"]])
        done = subprocess.run(["bash", "-ec", script], cwd=project.origin, env=variables)
        assert done.returncode == code
    assert "**❌ Over budget:** `m4`." in gitlab.comments[0]["body"]


def test_a_report_of_another_commit_is_not_posted_as_this_ones(project, github, comment, tmp_path):
    report = project.pull_request(images="twin", comment="false").output("report")
    pull = {"pull_request": {"number": NUMBER, "head": {"sha": project.head}}}
    relay = {"workflow_run": {"id": 1, "head_sha": project.head}}

    def code(event, *options, sha=project.merge):
        (tmp_path / "event.json").write_text(json.dumps(event))
        job = {"GITHUB_EVENT_PATH": tmp_path / "event.json", "GITHUB_SHA": sha}
        return comment(report, "--dry-run", *options, GITHUB_REF="refs/pull/1/merge", **job).code

    assert (code(pull), code(relay)) == (0, 0)
    assert code(pull, sha="e" * 40) == 2  # the same head, merged into a newer target
    assert code(pull, "--commit", project.merge[:12], sha="e" * 40) == 0
    assert code({"workflow_run": {"id": 1, "head_sha": "e" * 40}}) == 2

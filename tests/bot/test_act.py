"""action.yml under act, which reads its expressions and runs its steps as a runner does."""

import tempfile

from tests.bot.act import Act
from tests.bot.stand_in import NUMBER, REPO, TOKEN


def test_a_pull_request_takes_its_base_from_another_runners_cache(project, github, program):
    act = Act(program("act"), project.folder / "act")

    def job(name, ref, sha, **event):
        temporary = tempfile.mkdtemp(dir=project.folder)
        project.runs += 1
        project.git("switch", "--detach", sha)
        return act.run(
            project.origin,
            project.origin.as_uri(),
            name,
            {"repository": {"default_branch": "main"}, **event},
            TOKEN,
            BUILD_LOG=project.folder / "builds",
            GITHUB_API_URL=github.url,
            GITHUB_REF=ref,
            GITHUB_REPOSITORY=REPO,
            GITHUB_RUN_ID=project.runs,
            REAL_SIZER=project.sizer,
            # Those that Gitea's and Forgejo's runners add, and a temporary folder of its own.
            GITEA_TOKEN=f"job-{project.runs}",
            FORGEJO_RUN_ID=project.runs,
            TMPDIR=temporary,
        )

    pushed = job("push", "refs/heads/main", project.base, before=project.first)
    assert (pushed.returncode, github.requests) == (0, []), pushed.stdout

    pull = {"number": NUMBER, "head": {"sha": project.head}, "base": {"ref": "main"}}
    opened = job("pull_request", f"refs/pull/{NUMBER}/merge", project.merge, pull_request=pull)
    assert opened.returncode == 1, opened.stdout
    assert f"Taking m4 at {project.base[:12]} from the cache" in opened.stdout
    (posted,) = github.comments
    # 10,232 - 7,676, from tests/firmware/README.md.
    assert "**❌ Over budget:** `m4`." in posted["body"] and "+2,556 B" in posted["body"]

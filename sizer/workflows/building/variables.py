"""Which variables tell two builds apart: all, but for those known to be about something else."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from sizer.vcs.git import ask

# These describe the terminal or the login, and differ from one window to the next.
_OF_THE_SESSION = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|(COLOR)?TERM(_\w+)?|NO_COLOR|LS_COLORS|DISPLAY|WINDOWID"
    r"|(SSH|GPG|TMUX|DBUS|ITERM|KITTY|KONSOLE|GNOME|VTE|VSCODE|WT|WSL|XDG_SESSION|PYTEST)(_\w+)?"
    r"|STY|PS\d|XAUTHORITY|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|SECURITYSESSIONID"
    r"|GIT_(AUTHOR_\w+|COMMITTER_\w+|CONFIG_GLOBAL)|CARGO_TERM_\w+|MFLAGS|MAKELEVEL|OPENBLAS_NUM_THREADS|"
    r"MAKE_TERM(OUT|ERR)"
)
# These describe one CI job. They count for a commit whose own files mention them.
_OF_THE_JOB = (
    "(GITHUB|RUNNER|ACTIONS|INPUT|CI|GITLAB|FF|BUILDKITE|CIRCLE|JENKINS|BITBUCKET|STATS|SIZER_CI)_[A-Z0-9_]+"
    "|BUILD_(ID|NUMBER|URL|TAG|DISPLAY_NAME)|JOB_(NAME|BASE_NAME|URL)|CHANGE_[A-Z_]+|BRANCH_NAME"
    "|GIT_(COMMIT|BRANCH|DEPTH|STRATEGY)|HOSTNAME|ImageVersion"
)
_NOT_BUILT_FROM = (
    ":(exclude).github", ":(exclude).gitlab*", ":(exclude).circleci", ":(exclude).buildkite",
    ":(exclude)*Jenkinsfile", ":(exclude)bitbucket-pipelines.yml", ":(exclude)*.md",
    ":(exclude)*.rst",
)  # fmt: skip
DATE = "SOURCE_DATE_EPOCH"


def job_variables_in(root: Path, commit: str) -> list[str]:
    """The variables of a CI job that the commit's files name, other than its CI's own files."""
    search = ("grep", "--no-line-number", "--no-column", "--color=never", "-h", "-o", "-I", "-w")
    found = ask(root, *search, "-E", "-e", _OF_THE_JOB, commit, "--", *_NOT_BUILT_FROM)
    return sorted(set((found or "").split()))


def deciding(env: Mapping[str, str], command: str, mentioned: Collection[str]) -> dict[str, str]:
    named = {*re.findall(r"[$%]\{?(\w+)", command), *mentioned} - {"PWD"}
    return {
        name: value
        for name, value in env.items()
        if name != DATE
        and (
            name in named
            or not (_OF_THE_SESSION.fullmatch(name) or re.fullmatch(_OF_THE_JOB, name))
        )
    }

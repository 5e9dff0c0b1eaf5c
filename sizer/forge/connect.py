"""Choose the forge, and check what the environment gives for reaching it."""

import re
from collections.abc import Callable, Mapping

import httpx

from sizer.forge.api import Api
from sizer.forge.github import GitHub
from sizer.forge.gitlab import GitLab
from sizer.forge.thread import Forge
from sizer.model.errors import SizerError

# A CI system's own flag says more than an address, and an address more than a token.
_SIGNS = (
    ("GITHUB_ACTIONS", "github"),
    ("GITLAB_CI", "gitlab"),
    ("CI_API_V4_URL", "gitlab"),
    ("GITHUB_API_URL", "github"),
    ("GITHUB_TOKEN", "github"),
    ("GITLAB_TOKEN", "gitlab"),
)


def choose_forge(name: str | None, environment: Mapping[str, str]) -> Forge:
    name = name or next((forge for sign, forge in _SIGNS if environment.get(sign)), "github")
    return GitLab() if name == "gitlab" else GitHub()


def checked_repo(forge: Forge, repo: str | None) -> str:
    if not repo:
        raise SizerError(
            "the repository is not known outside CI",
            "Give --repo OWNER/NAME and --pr N, or use --dry-run.",
        )
    if not re.fullmatch(forge.repo_pattern, repo, re.ASCII) or {".", ".."} & {*repo.split("/")}:
        raise SizerError(f"--repo is not a {forge.name} repository", "Write it as OWNER/NAME.")
    return repo


def open_api(forge: Forge, environment: Mapping[str, str], say: Callable[[str], None]) -> Api:
    return Api(_address(forge, environment), _token(forge, environment), forge.headers, say)


def _token(forge: Forge, environment: Mapping[str, str]) -> str:
    token = environment.get(forge.token_variable, "").strip()
    if not token:
        raise SizerError(f"{forge.token_variable} is not set", forge.token_fix)
    if token == environment.get("CI_JOB_TOKEN"):
        raise SizerError(f"{forge.token_variable} holds the job's token", forge.token_fix)
    # The HTTP library would refuse it too, and quote it while doing so.
    if not re.fullmatch(r"[!-~]+", token):
        raise SizerError(
            f"{forge.token_variable} holds a space or another character that no token has",
            "Copy the token again.",
        )
    return token


def _address(forge: Forge, environment: Mapping[str, str]) -> httpx.URL:
    try:
        url = httpx.URL(environment.get(forge.url_variable, "").strip() or forge.default_url)
        plain = not (url.userinfo or url.query or url.fragment)
        if url.scheme in ("http", "https") and url.host and plain and (url.port or 0) < 1 << 16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    # It is not quoted, as it may hold a password.
    raise SizerError(
        f"{forge.url_variable} is not an API's address", f"Write it like {forge.default_url}."
    )

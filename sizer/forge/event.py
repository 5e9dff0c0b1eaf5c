"""What set a CI job off, and so what its change is compared with."""

from collections.abc import Mapping
from dataclasses import dataclass

from sizer.forge.github import read_event


@dataclass(frozen=True, kw_only=True)
class Event:
    base: str | None = None  # a git ref; None outside a CI system that sizer knows
    merge: str | None = None  # the commit that the forge made of a pull request and its target
    is_pull_request: bool = False
    is_push_to_main: bool = False  # `base` is the commit before the push
    is_relay: bool = False  # it only comments on what another run has measured
    verdict_waits: bool = False  # a step that fails ends the job, so the comment's step fails it


def read_ci_event(env: Mapping[str, str]) -> Event:
    if env.get("GITHUB_EVENT_NAME"):
        return _on_github(env)
    return _on_gitlab(env) if env.get("CI_COMMIT_SHA") else Event()


def _on_github(env: Mapping[str, str]) -> Event:
    name, ref = env["GITHUB_EVENT_NAME"], env.get("GITHUB_REF", "")
    event = read_event(env.get("GITHUB_EVENT_PATH"))
    main = event.repository and event.repository.default_branch
    if name.startswith("pull_request"):
        pull = event.pull_request
        target = env.get("GITHUB_BASE_REF") or (pull and pull.base and pull.base.ref) or main
        merge = env.get("GITHUB_SHA") if ref.startswith("refs/pull/") else None
        return Event(base=f"origin/{target}", merge=merge, is_pull_request=True, verdict_waits=True)
    if event.merge_group:
        return Event(base=event.merge_group.base_sha, verdict_waits=True)
    if name == "push" and ref == f"refs/heads/{main}":
        return Event(base=_commit(event.before) or "HEAD", is_push_to_main=True, verdict_waits=True)
    base = f"origin/{main or env.get('GITHUB_REF_NAME')}"
    is_relay = name == "workflow_run"
    return Event(base=base, is_relay=is_relay, verdict_waits=not is_relay)


def _on_gitlab(env: Mapping[str, str]) -> Event:
    main = env.get("CI_DEFAULT_BRANCH")
    if fork := env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        is_merge = env.get("CI_MERGE_REQUEST_EVENT_TYPE") in ("merged_result", "merge_train")
        merge = env["CI_COMMIT_SHA"] if is_merge else None
        return Event(base=fork, merge=merge, is_pull_request=True)
    if main and env.get("CI_COMMIT_BRANCH") == main:
        return Event(base=_commit(env.get("CI_COMMIT_BEFORE_SHA")) or "HEAD", is_push_to_main=True)
    return Event(base=f"origin/{main}" if main else None)


def _commit(text: str | None) -> str | None:
    """Both forges give zeros for the commit before a branch's first."""
    return text if text and text.strip("0") else None

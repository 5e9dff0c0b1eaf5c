"""The steps of a CI job around the gate: get its base, and keep what later jobs can use."""

import hashlib
import os
import platform
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sizer.budget import Budget
from sizer.forge.hosts import Event
from sizer.model.errors import SizerError
from sizer.store.file import is_of_this_version
from sizer.vcs.git import (
    Checkout,
    ask,
    base_commit,
    commit_of,
    fetch_history,
    fetch_parents,
    find_checkout,
)
from sizer.workflows.building import open_builds
from sizer.workflows.check import holds_a_base
from sizer.workflows.project import chosen_images

_CACHE_ENTRY = re.compile(r"([0-9a-f]{40,64})(-[0-9a-f]{16}\.(?:json|sources)|\.variables)")


@dataclass(frozen=True)
class JobBase:
    ref: str | None  # for `check --base`
    commit: str | None = None  # where that leads, if git knows
    notes: tuple[str, ...] = ()


def get_base(budget: Budget, wanted: str | None, event: Event) -> JobBase:
    """Choose the base and fetch what git needs to find it.

    With `wanted` None the event tells the base, and with "" there is none.
    """
    ref = event.base if wanted is None else wanted
    if ref is None:
        raise SizerError(
            "the base cannot be told outside a job of GitHub Actions or GitLab CI",
            "Give --base with the branch that the change goes to.",
        )
    checkout = find_checkout(budget.path.parent.resolve())
    if not ref or not checkout or (os.path.isdir(ref) and holds_a_base(Path(ref), budget)):  # noqa: PTH112
        return JobBase(ref or None)
    if wanted is None and event.merge == checkout.head.id:
        fetch_parents(checkout)
    elif ref != "HEAD":
        fetch_history(checkout, ref)
    if (
        wanted is None
        and event.is_push_to_main
        and not ask(checkout.root, "merge-base", "HEAD", ref)
    ):
        return _after_force_push(checkout, ref)
    with suppress(SizerError):  # the check will say why
        return JobBase(ref, base_commit(checkout, ref).id)
    return JobBase(ref)


def _after_force_push(checkout: Checkout, before: str) -> JobBase:
    parent = commit_of(checkout.root, "HEAD^") or checkout.head.id
    note = (
        f"The push has replaced {before[:12]}, which is gone or shares no history with it. Growth "
        f"is counted from {parent[:12]} only."
    )
    return JobBase(parent, parent, (note,))


def cache_name(budget: Budget, images: Sequence[str]) -> str:
    """Tells apart the caches of jobs that check other images, or run on other machines."""
    parts = [platform.system(), platform.machine(), budget.path.as_posix(), *sorted(images)]
    return f"sizer-{_digest(parts)}"


def cache_head(
    budget: Budget, images: Sequence[str], cache: Path, progress: Callable[[str], None]
) -> None:
    """Later pull requests have this commit as their base.

    Where the checkout's own build could not be kept as the commit's, it is built in isolation.
    """
    with open_builds(budget, progress=progress, show_output=True, cache=cache) as builds:
        for image in chosen_images(budget, images):
            try:
                if (
                    builds.checkout
                    and image.build
                    and not builds.cached(image, builds.checkout.head)
                ):
                    builds.at(image, builds.checkout.head)
            except SizerError as error:
                progress(f"note: {image.name} is not cached for later jobs: {error.message}")


def keep_only(cache: Path, commit: str) -> str | None:
    """Remove the entries of other commits. Return a digest of what is left, if any is.

    Those of other versions go too: none can be used, and sizer 0.1 kept the firmware in them.
    """
    kept = []
    for file in sorted(cache.glob("*")):
        if entry := _CACHE_ENTRY.fullmatch(file.name):
            if entry[1] == commit and (file.suffix != ".json" or is_of_this_version(file)):
                kept.append(file.name)
            else:
                file.unlink(missing_ok=True)
    return _digest(kept) if kept else None


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(parts))).hexdigest()[:12]

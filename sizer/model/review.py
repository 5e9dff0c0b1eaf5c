"""Several of the gate's reports as one. Verdicts are worked out here, not taken on trust."""

from dataclasses import dataclass
from typing import Literal

from sizer.model.sizes import exact
from sizer.model.verdict import ImageVerdict, Verdict

State = Literal["failed", "unchecked", "warned", "passed"]  # worst first


@dataclass(frozen=True)
class Reviewed:
    image: ImageVerdict
    state: State
    headroom: int | None
    broken: tuple[Verdict, ...]  # failures before warnings

    @property
    def over(self) -> bool:
        does_not_link = any(rule.rule == "link" for rule in self.broken)
        return does_not_link or (self.headroom is not None and self.headroom < 0)

    @property
    def growth(self) -> int:
        return self.image.diff.flash.delta if self.image.diff else 0

    @property
    def unchanged(self) -> bool:
        diff = self.image.diff
        if diff is None or diff.rows or diff.sections:
            return False
        return not any(change and change.delta for change in (diff.image, diff.flash, diff.ram))


@dataclass(frozen=True)
class Review:
    images: tuple[Reviewed, ...]
    missing: tuple[str, ...] = ()
    stopped: bool = False  # a report is not ok, and none of its images says why
    head_commit: str | None = None
    head_parents: tuple[str, ...] = ()
    base_commits: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    removed_images: tuple[str, ...] = ()

    def having(self, state: State) -> list[Reviewed]:
        return [entry for entry in self.images if entry.state == state]

    @property
    def unchecked(self) -> int:
        return len(self.missing) + sum(entry.image.error is not None for entry in self.images)

    @property
    def incomplete(self) -> bool:
        return bool(self.unchecked or self.stopped or not self.images)

    @property
    def limits_moved(self) -> bool:
        return bool(self.removed_images) or any(entry.image.moved_limits for entry in self.images)

    @property
    def uneventful(self) -> bool:
        calm = all(entry.state == "passed" and entry.unchanged for entry in self.images)
        stack_moved = any(entry.image.diff and entry.image.diff.stack for entry in self.images)
        return calm and not (self.incomplete or stack_moved or self.limits_moved)


def reviewed(image: ImageVerdict) -> Reviewed:
    headroom = image.headroom
    if image.image is not None and image.capacity is not None:
        headroom = image.capacity - image.image
    broken = sorted((rule for rule in image.rules if not rule.ok), key=lambda rule: rule.warn)
    if image.error is None and all(rule.warn for rule in broken):
        broken[:0] = _unlisted_failures(image, headroom, warned=bool(broken))
    state: State = "warned" if broken else "passed"
    if broken and not broken[0].warn:
        state = "failed"
    elif image.error is not None:
        state = "unchecked"
    return Reviewed(image, state, headroom, tuple(broken))


def _unlisted_failures(image: ImageVerdict, headroom: int | None, warned: bool) -> list[Verdict]:
    """What the figures show although no rule fails. A warning may already stand for it."""
    if not warned and headroom is not None and headroom < 0:
        message = f"The image is {exact(-headroom)} over its capacity."
        return [Verdict(rule="capacity", ok=False, message=message)]
    if not warned and image.proof and not image.proof.ok:
        return [Verdict(rule="zero_delta", ok=False, message=image.proof.summary)]
    if not image.ok:
        return [Verdict(rule="ok", ok=False, message="The report fails it, and names no rule.")]
    return []

"""What the user chooses for Cargo to build."""

from collections.abc import Sequence

from sizer.projects.cargo.features import Selection, feature_list
from sizer.projects.cargo.images import Choice

NO_CHOICE = Choice()


def choice_of(
    package: str | None,
    binary: str | None,
    example: str | None,
    target: str | None,
    profile: str,
    features: Sequence[str] | None,
    no_default: bool,
) -> Choice:
    selection = Selection(not no_default, feature_list(features or ()))
    return Choice(package, binary, example, target, profile, selection)

"""What the user chooses for Cargo to build."""

from collections.abc import Sequence

from sizer.projects.cargo.features import FeatureFlags, feature_list
from sizer.projects.cargo.images import CargoOptions

__all__ = ["CargoOptions", "choice_of"]


def choice_of(
    package: str | None,
    binary: str | None,
    example: str | None,
    target: str | None,
    profile: str,
    features: Sequence[str] | None,
    no_default: bool,
) -> CargoOptions:
    selection = FeatureFlags(not no_default, feature_list(features or ()))
    return CargoOptions(package, binary, example, target, profile, selection)

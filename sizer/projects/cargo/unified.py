"""Features that stay on whatever the command line says, since Cargo unifies them over a build."""

from collections.abc import Iterable

from sizer.projects.cargo.build import Built
from sizer.projects.cargo.features import enabled
from sizer.projects.cargo.metadata import Program


def on_anyway(program: Program, features: Iterable[str], without: Built) -> list[str]:
    """Those of `features`, and of what they pass to dependencies, that `without` has after all."""
    package = program.package
    names = {dependency.key: dependency.name for dependency in package.dependencies}
    features = list(features)
    found = [name for name in features if name in without.features]
    for entry in sorted(enabled(package.features, features)):
        key, slash, feature = entry.partition("/")
        crate = names.get(key.removesuffix("?"))
        versions = [each.features for each in without.crates if each.name == crate]
        if slash and versions and all(feature in each for each in versions):
            found.append(entry)
    return found

"""The folders that the paths in panics and asserts repeat."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.savings import Figure

# Where fetched sources lie: all before the crate's own folder says nothing about the place.
_STORE = re.compile(
    r".*[/\\](?:registry[/\\]src[/\\][^/\\]+|git[/\\]checkouts|rustlib[/\\]src[/\\]rust[/\\]library"
    r"|build(?=[/\\][\w-]+-[0-9a-f]{16}[/\\]))"
    r"[/\\]"
)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]")
# These were written into the standard library when it was built.
_PREBUILT = ("/rustc/", "/rust/deps/")
_LEAST_SHARE = 0.02


def find(program: Program) -> Iterator[Finding]:
    paths = {
        item: path
        for item, path in program.clues.paths
        if program.sizes[item] and _ABSOLUTE.match(path) and not path.startswith(_PREBUILT)
    }
    in_rust = {item: path for item, path in paths.items() if path.endswith(".rs")}
    in_c = {
        item: path
        for item, path in paths.items()
        if item not in in_rust and not program.owners.is_runtime(item)
    }
    for group, option, place in (
        (in_rust, "--remap-path-prefix=", "rustflags"),
        ({} if program.has_rust else in_c, "-fmacro-prefix-map=", "the compiler's flags"),
    ):
        by_prefix = _by_prefix(group)
        freed = {
            item: len(prefix.encode()) for prefix, items in by_prefix.items() for item in items
        }
        if freed:
            options = " ".join(shlex.quote(f"{option}{prefix}=") for prefix in by_prefix)
            yield Finding(
                rule="path-prefixes",
                subject=f"folders in {len(freed):,} source paths",
                freed=freed,
                figure=Figure.COUNTED,
                effort=Effort.SETTING,
                how=f"Add to {place}: {options}",
                cost="A debugger must be told where the sources are" if group is in_rust else "",
            )


def _by_prefix(paths: dict[int, str]) -> dict[str, list[int]]:
    """The few prefixes that are worth an option each, with the strings that start with them."""
    groups: dict[str, list[int]] = defaultdict(list)
    others: dict[str, list[int]] = defaultdict(list)
    for item, path in paths.items():
        if store := _STORE.match(path):
            groups[store[0]].append(item)
        else:
            others["/".join(re.split(r"[/\\]", path)[:2])].append(item)
    for items in others.values():
        shared = posixpath.commonprefix([paths[item] for item in items])
        groups[re.sub(r"(?:(?<=[/\\])src[/\\])?[^/\\]*$", "", shared)] += items
    weights = {prefix: len(prefix) * len(items) for prefix, items in groups.items()}
    least = _LEAST_SHARE * sum(weights.values())
    # Of several options that match a path, the last one counts.
    return {p: groups[p] for p in sorted(groups, key=len) if weights[p] >= least and len(p) > 1}

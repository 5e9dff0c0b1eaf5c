"""Spell source paths so that they are the same in every checkout."""

import re
from collections import Counter
from collections.abc import Sequence

from sizer.model.origin import is_users
from sizer.model.source import SourceFile, path_below

# A compiler may run in build/, or in ports/stm32/, below the folder that holds the sources.
_MOST_LEVELS_UP = 2
_CRATE_FOLDER = re.compile(
    r"/registry/src/[^/]+/([^/]+?)-\d+\.\d+\.\d+[^/]*/"
    r"|/git/checkouts/([^/]+)-[0-9a-f]+/[0-9a-f]+/"
    r"|/(?:rust|rustc/\w+)/library/([^/]+)/"
)


def project_root(files: Sequence[SourceFile]) -> str:
    """The folder that holds the user's sources and the folder in which most were compiled."""
    own = [file for file in files if is_users(file)]
    folders = Counter(file.folder for file in own)
    if not folders:
        return ""
    parts = min(folders, key=lambda folder: (-folders[folder], folder)).split("/")
    above = ["/".join(parts[:-up] if up else parts) for up in range(_MOST_LEVELS_UP + 1)]
    holding = [sum(bool(path_below(root, file.whole)) for file in own) for root in above if root]
    return above[holding.index(max(holding))] if holding else ""


def shown_path(file: SourceFile, root: str) -> str:
    """From the project's root, or from a crate's name without its version, or else whole."""
    if not file.path:
        return ""
    if crate := _CRATE_FOLDER.search(file.whole):
        return f"{next(filter(None, crate.groups()))}/{file.whole[crate.end() :]}"
    return (root and path_below(root, file.whole)) or file.whole

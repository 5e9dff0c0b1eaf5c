"""Match the lines of one function in two builds, though an edit has shifted them."""

import math
from collections import Counter, defaultdict

from msgspec import Struct

from sizer.analysis.account.bodies import Bodies, Body, BodyForm
from sizer.model.origin import is_users
from sizer.model.source import NO_CALL, SourceFile, SourceLine

# That two lines call the same function says as much as this many bytes in common.
_WORTH_OF_A_CALL = 16


class Profile(Struct, frozen=True):
    """The bytes on each line of one of the user's functions, inlined library code included."""

    file: SourceFile
    sizes: Counter[int]
    callees: dict[int, set[str]]


def profile_of(program: Bodies, key: str) -> Profile | None:
    sizes: Counter[SourceLine] = Counter()
    callees: dict[int, set[str]] = defaultdict(set)
    for body in program.by_key.get(key, ()):
        for line, size in body.lines:
            sizes[line] += size
        for use in body.uses:
            if not (use.line and is_users(use.line.file)):
                continue
            callees[use.line.number].add(use.key)
            if (callee := use.target) and callee.form is BodyForm.INLINED:
                sizes[use.line] += 0 if callee.is_users else _whole_size(program, callee)
    by_file: Counter[SourceFile] = Counter()
    for line, size in sizes.items():
        by_file[line.file] += size
    if not by_file:
        return None
    ((file, _),) = by_file.most_common(1)
    in_file = Counter({at.number: size for at, size in sizes.items() if at.file == file})
    return Profile(file, in_file, callees)


def _whole_size(program: Bodies, inlined: Body) -> int:
    """Nothing for the standard library's code, which is among its caller's lines already."""
    return 0 if inlined.call == NO_CALL else program.snapshot.source.calls.size[inlined.call]


class Shift:
    """Takes the function to have one edit: lines keep their distance from its start or its end."""

    def __init__(self, here: Profile, there: Profile) -> None:
        self._before = min(there.sizes) - min(here.sizes)
        self._after = max(there.sizes) - max(here.sizes)
        self._inserted = max(self._before - self._after, 0)

        def shared(line: int, shift: int) -> int:
            """The bytes that two lines share, less those that they do not."""
            ours, theirs = here.sizes[line], there.sizes[line + shift]
            calls = here.callees[line] & there.callees[line + shift]
            return 2 * min(ours, theirs) - ours + _WORTH_OF_A_CALL * len(calls)

        # Move the edit down line by line, and keep the place where the most bytes agree.
        lines = sorted(here.sizes)
        agreeing = sum(shared(line, self._after) for line in lines)
        best, self._edit, below = -math.inf, lines[0], 0
        for edit in lines:
            while below < len(lines) and lines[below] < edit + self._inserted:
                agreeing -= shared(lines[below], self._after)
                below += 1
            if agreeing > best:
                best, self._edit = agreeing, edit
            if below < len(lines) and lines[below] == edit:
                agreeing -= shared(edit, self._after)
                below += 1
            agreeing += shared(edit, self._before)

    def is_inserted(self, line: int) -> bool:
        return self._edit <= line < self._edit + self._inserted

    def there(self, line: int) -> int:
        """The same line in the other build, or for an inserted one the line that follows it."""
        if line < self._edit:
            return line + self._before
        return max(line, self._edit + self._inserted) + self._after

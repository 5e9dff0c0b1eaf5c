"""Match the lines of one function in two builds, though an edit has shifted them."""

from collections import Counter
from dataclasses import dataclass

from sizer.analysis.account.bodies import Body, Form, Program
from sizer.analysis.places import is_users
from sizer.model.source import SourceFile, SourceLine


@dataclass(frozen=True)
class Profile:
    """The bytes on each line of one of the user's functions, inlined library code included."""

    file: SourceFile
    sizes: Counter[int]


def profile_of(program: Program, key: str) -> Profile | None:
    sizes: Counter[SourceLine] = Counter()
    for body in program.by_key.get(key, ()):
        sizes.update(body.lines)
        for use in body.uses:
            callee = use.target
            if callee and callee.form is Form.INLINED and use.line and is_users(use.line.file):
                sizes[use.line] += 0 if callee.is_users else _whole_size(program, callee)
    by_file: Counter[SourceFile] = Counter()
    for line, size in sizes.items():
        by_file[line.file] += size
    if not by_file:
        return None
    ((file, _),) = by_file.most_common(1)
    return Profile(file, Counter({at.number: n for at, n in sizes.items() if at.file == file}))


def _whole_size(program: Program, inlined: Body) -> int:
    return program.snapshot.source.calls.size[inlined.call]


class Shift:
    """Takes the function to have one edit: lines keep their distance from its start or its end."""

    def __init__(self, here: Profile, there: Profile) -> None:
        self._before = min(there.sizes) - min(here.sizes)
        self._after = max(there.sizes) - max(here.sizes)
        self._inserted = max(self._before - self._after, 0)

        def shared(line: int, shift: int) -> int:
            return min(here.sizes[line], there.sizes[line + shift])

        # Move the edit down line by line, and keep the place where the most bytes agree.
        lines = sorted(here.sizes)
        agreeing = sum(shared(line, self._after) for line in lines)
        best, self._edit, below = -1, lines[0], 0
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

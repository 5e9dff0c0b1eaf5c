"""Measure each ELF file once, although hundreds of tests open the same few."""

import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import PurePath

from sizer.measure.steps import measure


def measure_once(folder):
    """A `measure` that keeps its results in `folder`, for all the processes of one test run.

    `measure` reads no file, so its result belongs to its arguments. All that comes before and after
    it, such as the search for a map, still happens each time, and each test gets its own copy.
    """

    def shared(elf, *options):
        path = PurePath(elf.path)
        key = hashlib.sha256(bytes(elf.data) + pickle.dumps((path.name, options))).hexdigest()
        entry, complete = folder / key, folder / f"{key}.complete"
        if complete.exists():
            return pickle.loads(entry.read_bytes())
        snapshot = measure(elf, *options)
        pickled = pickle.dumps(snapshot)
        # A result that names the file's folder would be wrong for a copy in another one.
        if os.fsencode(path.parent) not in pickled:
            with suppress(FileExistsError), entry.open("xb") as file:
                file.write(pickled)
                file.flush()
                complete.touch()
        return snapshot

    return shared

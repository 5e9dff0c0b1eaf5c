"""The one place where sizer works on two things at once."""

import os
import signal
from array import array
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import msgspec
import zstandard
from msgspec.structs import replace

from sizer.files import declare_inputs
from sizer.measure.calls.sketch import Sketch, are_alike
from sizer.measure.steps import PutOff
from sizer.model.calls import Calls
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.store.loading import Input, begin, finish, paired

# Below this, starting a process costs more than it saves.
_WORTH_A_PROCESS = 2 << 20
_QUICKEST = -1  # of zstd's levels that still shrink much

_put_off: PutOff | None = None  # what the worker keeps between its two tasks


def load_pair(base: Input, head: Input, parallel: bool = False) -> tuple[Snapshot, Snapshot]:
    """Only the command line asks for `parallel`: a library starts no process of its own."""
    base, head = paired(base, head), paired(head, base)
    is_large = min(_size(base), _size(head)) >= _WORTH_A_PROCESS
    if parallel and is_large and (os.cpu_count() or 1) > 1:
        old, new = _at_once(base, head)
    else:
        old, new = _in_turn(base, head)
    if old.name != new.name:
        return old, new
    # Cargo gives every build the same name.
    return replace(old, name=base.path.as_posix()), replace(new, name=head.path.as_posix())


def _in_turn(base: Input, head: Input) -> tuple[Snapshot, Snapshot]:
    (old, old_calls), (new, new_calls) = begin(base), begin(head)
    if old_calls and new_calls and are_alike(old_calls.sketch, new_calls.sketch):
        return old, new
    return finish(old, old_calls), finish(new, new_calls)


def _at_once(base: Input, head: Input) -> tuple[Snapshot, Snapshot]:
    declare_inputs(filter(None, (base.path, base.bin, base.map)))  # the worker reads them
    # The first process answers Ctrl-C, and waits for the worker on its way out.
    quiet = signal.SIGINT, signal.SIG_IGN
    try:
        with ProcessPoolExecutor(1, initializer=signal.signal, initargs=quiet) as worker:
            begun = worker.submit(_begin_in_worker, base)
            new, new_calls = begin(head)
            old, sketch = _unpacked(begun.result())
            if sketch and new_calls and are_alike(sketch, new_calls.sketch):
                return old, new
            old_calls = worker.submit(_find_calls_in_worker)
            new = finish(new, new_calls)
            return replace(old, calls=old.calls or old_calls.result()), new
    except BrokenExecutor:
        raise SizerError(
            f"the process that measured {base.path} was killed",
            "If memory ran out, try --no-dwarf.",
        ) from None


def _begin_in_worker(source: Input) -> bytes:
    """The snapshot and its sketch as MessagePack, which is several times quicker than a pickle."""
    global _put_off
    snapshot, _put_off = begin(source)
    packed = msgspec.msgpack.encode(
        (snapshot, _put_off.sketch if _put_off else None),
        enc_hook=lambda column: (column.typecode, column.tobytes()),
    )
    return zstandard.compress(packed, _QUICKEST)  # a pipe is slower than that


def _unpacked(packed: bytes) -> tuple[Snapshot, Sketch | None]:
    return msgspec.msgpack.decode(
        zstandard.decompress(packed),
        type=tuple[Snapshot, Sketch | None],
        dec_hook=lambda _, column: array(*column),
    )


def _find_calls_in_worker() -> Calls | None:
    return _put_off.find_calls() if _put_off else None


def _size(source: Input) -> int:
    return source.path.stat().st_size if os.path.isfile(source.path) else 0  # noqa: PTH113

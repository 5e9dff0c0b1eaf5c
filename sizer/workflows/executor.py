"""The one place where sizer works on two things at once."""

import os
import signal
from array import array
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

import msgspec
import zstandard
from msgspec.structs import replace

from sizer.files import declare_inputs
from sizer.measure.calls.sketch import Sketch, are_alike
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.store.loading import Input, Loading, paired

# Below this, starting a process costs more than it saves.
_WORTH_A_PROCESS = 2 << 20
_QUICKEST = -1  # of zstd's levels that still shrink much

_in_worker: list[Loading] = []  # what it keeps between its two tasks


def load_pair(
    base: Input, head: Input, parallel: bool = False, sketch_first: bool = False
) -> tuple[Snapshot, Snapshot]:
    """Only the command line asks for `parallel`: a library starts no process of its own.

    With `sketch_first`, large builds whose stacks look alike come without their calls.
    """
    base, head = paired(base, head), paired(head, base)
    is_large = min(_size(base), _size(head)) >= _WORTH_A_PROCESS
    if parallel and is_large and (os.cpu_count() or 1) > 1:
        old, new = _at_once(base, head, sketch_first)
    else:
        old, new = _in_turn(base, head, sketch_first)
    if old.name != new.name:
        return old, new
    # Cargo gives every build the same name.
    return replace(old, name=base.path.as_posix()), replace(new, name=head.path.as_posix())


def _in_turn(base: Input, head: Input, sketch_first: bool) -> tuple[Snapshot, Snapshot]:
    old, new = Loading(base), Loading(head)
    alike = sketch_first and are_alike(old.sketch(), new.sketch())
    return old.finish(base.calls and not alike), new.finish(head.calls and not alike)


def _at_once(base: Input, head: Input, sketch_first: bool) -> tuple[Snapshot, Snapshot]:
    declare_inputs(filter(None, (base.path, base.bin, base.map)))  # the worker reads them
    # The first process answers Ctrl-C, and waits for the worker on its way out.
    quiet = signal.SIGINT, signal.SIG_IGN
    try:
        with ProcessPoolExecutor(1, initializer=signal.signal, initargs=quiet) as worker:
            begun = worker.submit(_begin_in_worker, base, sketch_first)
            loading = Loading(head)
            sketch = loading.sketch() if sketch_first else None
            alike = are_alike(_unpacked(begun.result(), Sketch | None), sketch)
            finished = worker.submit(_finish_in_worker, base.calls and not alike)
            new = loading.finish(head.calls and not alike)
            packed = finished.result()
    except BrokenExecutor:
        raise SizerError(
            f"the process that measured {base.path} was killed",
            "If memory ran out, try --no-dwarf.",
        ) from None
    # Only now, when the worker has given its memory back.
    return _unpacked(packed, Snapshot), new


def _begin_in_worker(source: Input, sketch_first: bool) -> bytes:
    _in_worker.append(loading := Loading(source))
    return _packed(loading.sketch() if sketch_first else None)


def _finish_in_worker(with_calls: bool) -> bytes:
    return _packed(_in_worker.pop().finish(with_calls))


def _packed(result: object) -> bytes:
    """MessagePack is several times quicker than a pickle, and zstd is quicker than the pipe."""
    encoded = msgspec.msgpack.encode(result, enc_hook=lambda each: (each.typecode, each.tobytes()))
    return zstandard.compress(encoded, _QUICKEST)


def _unpacked(packed: bytes, shape: Any) -> Any:
    encoded = zstandard.decompress(packed)
    return msgspec.msgpack.decode(encoded, type=shape, dec_hook=lambda _, column: array(*column))


def _size(source: Input) -> int:
    return source.path.stat().st_size if os.path.isfile(source.path) else 0  # noqa: PTH113

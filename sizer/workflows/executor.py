"""The one place where sizer works on two things at once."""

import os
import signal
from array import array
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import msgspec
from msgspec.structs import replace

from sizer.files import declare_inputs
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.store.loading import Input, load, paired

# Below this, starting a process costs more than it saves.
_WORTH_A_PROCESS = 2 << 20


def load_pair(base: Input, head: Input, parallel: bool = False) -> tuple[Snapshot, Snapshot]:
    """Only the command line asks for `parallel`: a library starts no process of its own."""
    base, head = paired(base, head), paired(head, base)
    is_large = min(_size(base), _size(head)) >= _WORTH_A_PROCESS
    if parallel and is_large and (os.cpu_count() or 1) > 1:
        old, new = _at_once(base, head)
    else:
        old, new = load(base), load(head)
    if old.name != new.name:
        return old, new
    # Cargo gives every build the same name.
    return replace(old, name=base.path.as_posix()), replace(new, name=head.path.as_posix())


def _at_once(base: Input, head: Input) -> tuple[Snapshot, Snapshot]:
    declare_inputs(filter(None, (base.path, base.bin, base.map)))  # the worker reads them
    # The first process answers Ctrl-C, and waits for the worker on its way out.
    quiet = signal.SIGINT, signal.SIG_IGN
    with ProcessPoolExecutor(1, initializer=signal.signal, initargs=quiet) as executor:
        pending = executor.submit(_load_packed, base)
        new = load(head)
        try:
            packed = pending.result()
        except BrokenExecutor:
            raise SizerError(
                f"the process that measured {base.path} was killed",
                "If memory ran out, try --no-dwarf.",
            ) from None
    # Only now, when the worker has given its memory back.
    return msgspec.msgpack.decode(
        packed, type=Snapshot, dec_hook=lambda _, parts: array(*parts)
    ), new


def _load_packed(source: Input) -> bytes:
    """The snapshot as MessagePack, which is several times quicker to pass than a pickle."""
    return msgspec.msgpack.encode(
        load(source), enc_hook=lambda column: (column.typecode, column.tobytes())
    )


def _size(source: Input) -> int:
    return source.path.stat().st_size if os.path.isfile(source.path) else 0  # noqa: PTH113

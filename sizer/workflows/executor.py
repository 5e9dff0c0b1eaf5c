"""The one place where sizer works on two things at once."""

import multiprocessing
import os
import signal
import traceback
from array import array
from multiprocessing.connection import Connection

import msgspec
import zstandard
from msgspec.structs import replace

from sizer.files import declare_inputs
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.store.loading import Input, load, paired

# Below this, starting a process costs more than it saves.
_MIN_SIZE_FOR_A_PROCESS = 2 << 20
_ZSTD_LEVEL = -1  # the quickest that still shrinks much


def load_pair(base: Input, head: Input, parallel: bool = False) -> tuple[Snapshot, Snapshot]:
    """Only the command line asks for `parallel`: a library starts no process of its own."""
    base, head = paired(base, head), paired(head, base)
    is_large = min(_size(base), _size(head)) >= _MIN_SIZE_FOR_A_PROCESS
    if parallel and is_large and (os.cpu_count() or 1) > 1:
        old, new = _load_in_parallel(base, head)
    else:
        old, new = load(base), load(head)
    if old.name != new.name:
        return old, new
    # Cargo gives every build the same name.
    return replace(old, name=base.path.as_posix()), replace(new, name=head.path.as_posix())


def _load_in_parallel(base: Input, head: Input) -> tuple[Snapshot, Snapshot]:
    """Load the base in a second process.

    A process pool would wait for ever if one of its threads died for lack of memory. Here there
    is no thread: the only wait is on a pipe, which closes when the worker ends in any way.
    """
    declare_inputs(filter(None, (base.path, base.bin, base.map)))  # the worker reads them
    receiver, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.Process(target=_work, args=(base, receiver, sender), daemon=True)
    worker.start()
    try:
        sender.close()
        new = load(head)
        try:
            answer: bytes | Exception = receiver.recv()
        except (EOFError, OSError):
            raise SizerError(
                f"the process that measured {base.path} was killed",
                "If memory ran out, try --no-dwarf.",
            ) from None
    finally:
        worker.kill()
        worker.join()
        receiver.close()
    if isinstance(answer, Exception):
        raise answer
    # Only now, when the worker has given its memory back.
    return _unpacked(answer), new


def _work(source: Input, receiver: Connection, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    receiver.close()  # so that sending fails if the first process is gone
    try:
        sender.send(_packed(load(source)))
    except Exception as error:
        error.add_note(traceback.format_exc())  # a pickle drops the traceback
        sender.send(error)


def _packed(snapshot: Snapshot) -> bytes:
    """MessagePack is several times quicker than a pickle, and zstd is quicker than the pipe."""
    encoded = msgspec.msgpack.encode(snapshot, enc_hook=lambda it: (it.typecode, it.tobytes()))
    return zstandard.compress(encoded, _ZSTD_LEVEL)


def _unpacked(packed: bytes) -> Snapshot:
    encoded = zstandard.decompress(packed)
    return msgspec.msgpack.decode(encoded, type=Snapshot, dec_hook=lambda _, column: array(*column))


def _size(source: Input) -> int:
    return source.path.stat().st_size if os.path.isfile(source.path) else 0  # noqa: PTH113

"""Load two builds at once, where that is quicker."""

import os
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from sizer.attribution.loading import Input, load
from sizer.model.snapshot import Snapshot

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# Below this, starting a process costs more than it saves.
_WORTH_A_PROCESS = 4 << 20


def load_pair(base: Input, head: Input) -> tuple[Snapshot, Snapshot]:
    """For the command line only: a library must not start processes behind its caller's back."""
    is_large = min(_size(base), _size(head)) >= _WORTH_A_PROCESS
    old, new = (
        _at_once(base, head) if is_large and (os.cpu_count() or 1) > 1 else (load(base), load(head))
    )
    if old.name != new.name:
        return old, new
    # Cargo gives every build the same name.
    return replace(old, name=base.path.as_posix()), replace(new, name=head.path.as_posix())


def _at_once(base: Input, head: Input) -> tuple[Snapshot, Snapshot]:
    import multiprocessing

    receiver, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.Process(target=_send, args=(base, sender, receiver), daemon=True)
    try:
        with sender, suppress(OSError):
            worker.start()
        loaded = load(head)
        try:
            return msgspec.msgpack.decode(receiver.recv_bytes(), type=Snapshot), loaded
        except (EOFError, OSError):
            return load(base), loaded  # whatever stopped the worker is raised here, or was passing
    finally:
        if worker.is_alive():
            worker.kill()


def _size(source: Input) -> int:
    return source.path.stat().st_size if os.path.isfile(source.path) else 0  # noqa: PTH113


def _send(source: Input, sender: "Connection", receiver: "Connection") -> None:
    receiver.close()  # or sending would wait for ever if the first process has gone
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(Exception, KeyboardInterrupt):
        sender.send_bytes(msgspec.msgpack.encode(load(source)))

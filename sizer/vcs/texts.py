"""Which texts a commit's own files hold.

The files are read from git's objects, so nothing counts that a build or a CI job has written
into the checkout. Submodules do not count either: a private one is a common place for secrets.
"""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from sizer.processes import started
from sizer.vcs.git import ask, plain_environment

MAX_FILE = 16 << 20  # a larger file is not searched

_WORD_BYTES = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_ONLY_WORDS = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256))
_ESCAPE = re.compile(rb"""\\(?:[nrte"'\\]|x1[bB]|033|\r?\n\s*)""")
_ESCAPED = {
    b"n": b"\n", b"r": b"\r", b"t": b"\t", b"e": b"\x1b", b"x1b": b"\x1b", b"033": b"\x1b",
    b'"': b'"', b"'": b"'", b"\\": b"\\",
}  # fmt: skip
_BETWEEN_LITERALS = re.compile(rb'(?<!\\)"\s+"')
_PLACEHOLDER = re.compile(rb'\{[^{}"\s]+\}')


@lru_cache(maxsize=4)
def texts_in_commit(root: Path, commit: str, texts: frozenset[bytes]) -> set[bytes]:
    """Those that a file holds, or that are part of a file's name."""
    return texts_in(_files(root, commit), texts)


def texts_in(files: Iterable[bytes], texts: Iterable[bytes]) -> set[bytes]:
    """Those that one of the files holds. A text of one or two words must hold them whole."""
    # Only a file that has all the whole words of a text is searched for it.
    waiting: dict[bytes, dict[bytes, set[bytes]]] = defaultdict(dict)  # by the longest of them
    for text in texts:
        words = _words(text)
        whole = words[1:-1] or words
        waiting[max(whole, key=len, default=b"")][text] = set(whole)
    found: set[bytes] = set()
    for file in files if waiting else ():
        present = {b"", *_words(file)}
        for alike in map(waiting.__getitem__, waiting.keys() & present):
            for text in [each for each in alike if alike[each] <= present and each in file]:
                found.add(text)
                del alike[text]
    return found


def _words(text: bytes) -> list[bytes]:
    return text.translate(_ONLY_WORDS).split()


def _files(root: Path, commit: str) -> Iterator[bytes]:
    """The list of names, and then each file, both as it is and as a compiler reads its strings."""
    listing = ask(root, "ls-tree", "-r", "-z", "--full-tree", commit) or ""
    entries = re.findall(r"\d+ blob (\w+)\t([^\0]*)", listing)
    names = dict(entries)
    yield "\n".join(name for _, name in entries).encode(errors="replace")
    for name, data in zip(names.values(), _blobs(root, names), strict=False):
        yield data
        if b'"' in data and b"\0" not in data:
            if name.endswith(".rs"):
                compiled = _PLACEHOLDER.sub(b"{}", data)
            else:
                compiled = _BETWEEN_LITERALS.sub(b"", data)
            compiled = _ESCAPE.sub(lambda found: _ESCAPED.get(found[0][1:].lower(), b""), compiled)
            if compiled != data:
                yield compiled


def _blobs(root: Path, hashes: Iterable[str]) -> Iterator[bytes]:
    """One for each hash. It is empty if it is too large, or a partial clone lacks it."""
    env = plain_environment() | {"GIT_NO_LAZY_FETCH": "1"}
    with tempfile.TemporaryFile() as wanted:
        wanted.writelines(f"{each}\n".encode() for each in hashes)
        wanted.seek(0)
        command = ["git", "cat-file", "--batch"]
        with started(command, root, env, stdin=wanted, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            while header := process.stdout.readline().split():
                size = 0 if header[1] == b"missing" else int(header[2]) + len(b"\n")
                data = b""
                for done in range(0, size, MAX_FILE):
                    data = process.stdout.read(min(size - done, MAX_FILE))
                yield data if size <= MAX_FILE else b""

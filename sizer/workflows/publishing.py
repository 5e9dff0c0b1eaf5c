"""What may leave the machine: sizes, names, hashes, and the text that the commit holds anyway.

Every snapshot that is written passes through `for_storing`, unless the user asks for its code.
`check` judges only what `for_showing` returns. So no rule, report, page or comment is ever handed
the text of a secret as a name.
"""

import re

from msgspec.structs import replace

from sizer.analysis.withholding import shows_text, with_text_hidden, without_bytes
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import ImageVerdict
from sizer.vcs.git import Checkout, commit_of
from sizer.vcs.texts import texts_in, texts_in_commit

_ESCAPE = re.compile(r"\\([nrte])")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "e": "\x1b"}
_NUMBER = re.compile(r"(?<!\+)\b0x[0-9a-f]+")  # an offset comes after a plus sign


def for_showing(snapshot: Snapshot, checkout: Checkout | None) -> Snapshot:
    """With only those strings named by their text that a commit's own files hold.

    That is the build's commit, or else the checkout's. The paths of source files that DWARF gives
    anyway are shown too.
    """
    if snapshot.withheld:
        return snapshot  # it was held against its own commit
    texts = {item.name: _text_in(item.name) for item in snapshot.items if shows_text(item)}
    texts |= {path: path.encode() for _, path in snapshot.clues.paths}
    sources = "\n".join(file.whole for file in snapshot.source.files).encode(errors="replace")
    paths = (text for text in texts.values() if re.search(rb"\.\w+$", text))
    held = texts_in([sources], paths)
    if checkout:
        own = snapshot.commit and commit_of(checkout.root, snapshot.commit.id)
        commit = own or checkout.head.id
        held |= texts_in_commit(checkout.root, commit, frozenset(texts.values()))
    return with_text_hidden(snapshot, {name for name, text in texts.items() if text in held})


def for_storing(snapshot: Snapshot, checkout: Checkout | None) -> Snapshot:
    """As `for_showing`, and without the loaded bytes."""
    return without_bytes(for_showing(snapshot, checkout))


def without_values(verdict: ImageVerdict) -> ImageVerdict:
    """A proof quotes a word that it takes for an address, and that may be a part of a key."""
    if verdict.proof is None:
        return verdict
    residue = (replace(row, detail=_NUMBER.sub("0x…", row.detail)) for row in verdict.proof.residue)
    return replace(verdict, proof=replace(verdict.proof, residue=tuple(residue)))


def _text_in(name: str) -> bytes:
    """What the name shows of a string. Macros such as println! add to its ends."""
    text = _ESCAPE.sub(lambda found: _ESCAPED[found[1]], name[1:-1].strip("…"))
    return text.strip().encode(errors="replace")

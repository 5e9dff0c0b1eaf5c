"""What may leave the machine: sizes, names, and the text that the commit holds anyway.

Every snapshot that is written passes through `for_storing`, unless the user asks for its code.
`check` judges only what `for_showing` returns. So no rule, report, page or comment is ever handed
the text of a secret as a name.
"""

import re

from msgspec.structs import replace

from sizer.analysis.withholding import shows_text, with_text_hidden, without_bytes
from sizer.model.settings import Setting, SettingGroup, Settings, split_option, withheld
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import ImageVerdict
from sizer.vcs.git import Checkout, commit_of
from sizer.vcs.texts import texts_in, texts_in_commit

_ESCAPE = re.compile(r"\\([nrte])")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "e": "\x1b"}
_NUMBER = re.compile(r"(?<!\+)\b0x[0-9a-f]+")  # an offset comes after a plus sign
_FREE_GROUPS = (
    SettingGroup.KCONFIG_FILE,
    SettingGroup.KCONFIG_SYMBOLS,
    SettingGroup.RUSTFLAGS,
    SettingGroup.VARIABLES,
)
_SWITCHES = frozenset(
    {"y", "m", "on", "off", "true", "false", "error", "warn", "info", "debug", "trace"}
)
_MAX_PLAIN_DIGITS = 3


def for_showing(snapshot: Snapshot, checkout: Checkout | None) -> Snapshot:
    """With only those strings named by their text that a commit's own files hold.

    That is the build's commit, or else the checkout's. The paths of source files that DWARF gives
    anyway are shown too. The values of settings follow the same rule.
    """
    if snapshot.withheld:
        return snapshot  # it was held against its own commit
    texts = {item.name: _text_in(item.name) for item in snapshot.items if shows_text(item)}
    texts |= {path: path.encode() for _, path in snapshot.clues.paths}
    sources = "\n".join(file.whole for file in snapshot.source.files).encode(errors="replace")
    paths = (text for text in texts.values() if re.search(rb"\.\w+$", text))
    held = texts_in([sources], paths)
    values = {value: value.encode(errors="replace") for value in _free_values(snapshot.settings)}
    if checkout:
        own = snapshot.commit and commit_of(checkout.root, snapshot.commit.id)
        commit = own or checkout.head.id
        held |= texts_in_commit(
            checkout.root, commit, frozenset((*texts.values(), *values.values()))
        )
    secrets = {value for value, text in values.items() if text not in held}
    snapshot = replace(snapshot, settings=_without_secrets(snapshot.settings, secrets))
    return with_text_hidden(snapshot, {name for name, text in texts.items() if text in held})


def for_storing(snapshot: Snapshot, checkout: Checkout | None) -> Snapshot:
    """As `for_showing`, and without the loaded bytes."""
    return without_bytes(for_showing(snapshot, checkout))


def without_values(verdict: ImageVerdict) -> ImageVerdict:
    """A proof quotes words that may be parts of a key, and hashes against which to test a guess."""
    if verdict.proof is None:
        return verdict
    residue = (replace(row, detail=_NUMBER.sub("0x…", row.detail)) for row in verdict.proof.residue)
    proof = replace(verdict.proof, residue=tuple(residue), base_sha256="", head_sha256="")
    return replace(verdict, proof=proof)


def _free_values(settings: Settings) -> set[str]:
    """The values that a user or the environment can set to any text, and that could be a secret."""
    values = {
        each.value for group in _FREE_GROUPS for each in settings.groups.get(group, {}).values()
    }
    values |= {
        split_option(o)[1]
        for each in settings.commands or ()
        for o in each.options
        if o.startswith("-D")
    }
    return {value for value in values if value and not _is_no_secret(value)}


def _is_no_secret(value: str) -> bool:
    """A switch, a small number or a power of two. Any other number may be a PIN."""
    if re.fullmatch(r"\d{1,20}|0x[0-9a-fA-F]{1,16}", value, re.ASCII):
        number = int(value, 16 if "x" in value else 10)
        return len(value) <= _MAX_PLAIN_DIGITS or number.bit_count() <= 1
    return value in _SWITCHES


def _without_secrets(settings: Settings, secrets: set[str]) -> Settings:
    def shown(setting: Setting) -> Setting:
        value, is_secret = setting.value, setting.value in secrets
        # A request without a line asks for another value, which may be a secret too.
        requests = (
            each if each.at and not is_secret else replace(each, wanted=0)
            for each in setting.requests
        )
        value = withheld(value) if value and is_secret else value
        return Setting(setting.kind, value, tuple(requests))

    def shown_option(option: str) -> str:
        name, value = split_option(option)
        return f"{name}={withheld(value)}" if name.startswith("-D") and value in secrets else option

    groups = {
        group: {name: shown(each) for name, each in found.items()}
        if group in _FREE_GROUPS
        else found
        for group, found in settings.groups.items()
    }
    commands = settings.commands and [
        replace(each, options=tuple(map(shown_option, each.options))) for each in settings.commands
    ]
    return replace(settings, groups=groups, commands=commands)


def _text_in(name: str) -> bytes:
    """What the name shows of a string. Macros such as println! add to its ends."""
    text = _ESCAPE.sub(lambda found: _ESCAPED[found[1]], name[1:-1].strip("…"))
    return text.strip().encode(errors="replace")

"""Link a program again with more room, when it is too large for a region of its linker script.

A build is run with this module in front of its linker. Where the real link fails for lack of
room, the same objects are linked with copies of the scripts in which those regions are longer.
If that succeeds, room was all that the link lacked, and the result can be measured.

The module is also the wrapper's program, which starts once for each link and each run of rustc.
So it imports little.
"""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sizer.processes import run

_MAX_OVERRUN = 1 << 28
_MAX_INCLUDE_DEPTH = 10  # GNU ld's own limit
_PLAN = "plan.json"
_LINK = "link.json"

# GNU ld, lld, and the assertions of vendors' scripts, which give no number.
_OVERFLOWS = (
    re.compile(r"region [`']?([\w.]+)'?:? overflowed(?: by (\d+) byte)?"),
    re.compile(r"(?:will not fit in|is not within) region [`']([\w.]+)'()"),
)
_LINKER_NAME = re.compile(r"(.*-)?ld(\.(bfd|gold|lld))?")
_COMMENT = re.compile(r'("[^"]*")|/\*.*?\*/', re.DOTALL)
_INCLUDE = re.compile(r'\bINCLUDE\s+"?([^\s";]+)"?')
_SEARCH_DIR = re.compile(r'\bSEARCH_DIR\s*\(\s*"?([^")]+)')
_REGION_START = r"\s*(?:\([^()]*\))?\s*:\s*(?:ORIGIN|org|o)\s*="
_CARGO_HASH = re.compile(r"-[0-9a-f]{16}$")
_RUSTC_CALL, _RUSTC_VARIABLE = "rustc-call.json", "SIZER_RUSTC_CALL"
_STOPPED = "sizer: the build ends here, so that it makes nothing from a program that does not fit"


@dataclass(frozen=True)
class RustcCall:
    package: str
    words: list[str]


@dataclass(frozen=True)
class Link:
    """One link that the wrapper saw."""

    folder: Path  # holds copies of what it made
    image: Path | None  # the budget's file that it makes, if that can be told from its name
    overruns: dict[str, int]  # the bytes that each region lacks; empty if the program fits

    @property
    def elf(self) -> Path:
        return self.folder / "linked.elf"

    @property
    def map(self) -> Path:
        """It exists if the link asked for a map. Its regions have their true lengths."""
        return self.folder / "linked.map"

    @property
    def scripts(self) -> list[Path]:
        """The scripts as the build has them, with their includes filled in."""
        return sorted(self.folder.glob("given-*.ld"))

    @property
    def rustc_call(self) -> RustcCall | None:
        """The call that ran this link, if Cargo made it."""
        file = self.folder / _RUSTC_CALL
        return RustcCall(*json.loads(file.read_text("utf-8"))) if file.exists() else None


def overflows_in(output: str) -> dict[str, int]:
    """The regions that a linker found too small, with the bytes that they lack, or 0 if untold."""
    found: dict[str, int] = {}
    for pattern in _OVERFLOWS:
        for region, count in pattern.findall(output):
            found[region] = max(found.get(region, 0), int(count or 0))
    return found


def wrapper_variables(
    scratch: Path, env: Mapping[str, str], images: Sequence[Path], may_go_on: bool
) -> dict[str, str]:
    """Variables that put the wrapper, which is written to `scratch`, in front of each linker.

    The build is stopped at the link of the last of `images`, before any step that copies or
    flashes it. Until then, `may_go_on` lets an oversized program stand in for the real one, as
    Zephyr's second link needs. That is only for a folder that is thrown away afterwards.
    """
    plan = {
        "images": list(map(str, images)),
        "may_go_on": may_go_on,
        "rustc_wrapper": env.get("RUSTC_WRAPPER", ""),
    }
    (scratch / _PLAN).write_text(json.dumps(plan), "utf-8")
    start = "import sys; sys.path[:0] = sys.argv.pop(1).split(':'); "
    start += f"from {__name__} import main; sys.exit(main(*sys.argv[1:]))"
    modules = ":".join(os.path.realpath(folder) for folder in sys.path)
    on_path = {
        file.name
        for folder in env.get("PATH", "").split(os.pathsep)
        for file in Path(folder).glob("*ld*")
        if _LINKER_NAME.fullmatch(file.name)
    }
    # gcc runs `real-ld` in place of any linker, and clang looks for lld in the same folders.
    places = {"COMPILER_PATH": {"real-ld", "ld.lld"}, "PATH": on_path, "": {"rustc-wrapper"}}
    variables = {"RUSTC_WRAPPER": str(scratch / "rustc-wrapper")}
    for variable, names in places.items():
        folder = scratch / variable
        folder.mkdir(exist_ok=True)
        for name in names:
            command = shlex.join([sys.executable, "-Ic", start, modules, str(scratch), name])
            (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n', "utf-8")
            (folder / name).chmod(0o700)
        if variable:
            variables[variable] = os.pathsep.join(filter(None, (str(folder), env.get(variable))))
    return variables


def links_in(scratch: Path) -> list[Link]:
    """Those of images and those that overflowed, the last first."""
    links = []
    for file in sorted(scratch.glob(f"link-*/{_LINK}"), reverse=True):
        image, overruns = json.loads(file.read_text("utf-8"))
        links.append(Link(file.parent, Path(image) if image else None, overruns))
    return links


def main(scratch: str, name: str, *arguments: str) -> int:
    """Run the program that the wrapper stands in for, and return the status for the build."""
    wrapper = _Wrapper(Path(scratch))
    if name == "rustc-wrapper":
        return wrapper.compile_crate(list(arguments))
    return wrapper.link([wrapper.real_linker(name), *arguments])


class _Wrapper:
    def __init__(self, scratch: Path) -> None:
        plan = json.loads((scratch / _PLAN).read_text("utf-8"))
        self._scratch = scratch
        self._images = [Path(image) for image in plan["images"]]
        self._may_go_on: bool = plan["may_go_on"]
        self._rustc_wrapper: str = plan["rustc_wrapper"]

    def real_linker(self, name: str) -> str:
        """The program that would have run. gcc lists its own folders in COMPILER_PATH."""
        names = [name]
        if name == "real-ld":
            chosen = re.findall(r"-fuse-ld=(\w+)", os.environ.get("COLLECT_GCC_OPTIONS", ""))
            name = f"ld.{chosen[-1]}" if chosen else "ld"
            driver = Path(os.environ.get("COLLECT_GCC", "")).name
            names = [re.sub(r"(gcc|g\+\+|c\+\+|cc)[-\d.]*$", name, driver), name]
        folders = os.environ.get("COMPILER_PATH", "").split(os.pathsep)
        with suppress(OSError):  # clang looks beside itself
            folders.append(str(Path(f"/proc/{os.getppid()}/exe").readlink().parent))
        folders += os.get_exec_path()
        real = [folder for folder in folders if not Path(folder).is_relative_to(self._scratch)]
        found = (shutil.which(each, path=folder) for folder in filter(None, real) for each in names)
        return next(filter(None, found), f"/usr/bin/{name}")

    def link(self, command: list[str]) -> int:
        done = run(command, Path(), os.environ)
        status = self._after(_LinkCommand(command, os.environ), done.returncode, done.stderr)
        sys.stdout.write(done.stdout)
        sys.stderr.write(done.stderr if status == done.returncode else "")
        return status

    def compile_crate(self, command: list[str]) -> int:
        """rustc finds its own lld before any on PATH, so it is asked for its link command."""
        is_program = "--crate-type bin" in " ".join(command)
        if not is_program or any(word.startswith("--print") for word in command):
            command = [self._rustc_wrapper, *command] if self._rustc_wrapper else command
            os.execvp(command[0], command)
        seen = len(links_in(self._scratch))
        # With gcc as the linker, another process records the link, and it inherits this.
        os.environ[_RUSTC_VARIABLE] = json.dumps([os.environ.get("CARGO_PKG_NAME", ""), command])
        done = run([*command, "-Csave-temps", "--print=link-args"], Path(), os.environ)
        status, words = done.returncode, shlex.split(done.stdout.strip().rpartition("\n")[2])
        # With gcc as the linker, the wrapper has seen the link already.
        if "-o" in words and (status or len(links_in(self._scratch)) == seen):
            first = next(n for n, word in enumerate(words) if not re.match(r"\w+=", word))
            env = {**os.environ, **dict(word.split("=", 1) for word in words[:first])}
            status = self._after(_LinkCommand(words[first:], env), status, done.stderr)
        sys.stderr.write(done.stderr if status == done.returncode else "")
        return status

    def _after(self, command: "_LinkCommand", status: int, messages: str) -> int:
        """Record a link that has run, and return the status that the build is to see."""
        image = next(filter(command.makes, self._images), None)
        overflows = overflows_in(messages) if status else {}
        if not (overflows or (image and not status)):
            return status
        folder = Path(tempfile.mkdtemp(prefix=f"link-{time.time_ns()}-", dir=self._scratch))
        link = Link(folder, image, {})
        if overflows:
            link.overruns.update(_link_with_room(command, overflows, link))
            if not link.overruns:
                return status
        else:
            command.copy_outputs(link, back=False)
        if call := os.environ.get(_RUSTC_VARIABLE):
            (folder / _RUSTC_CALL).write_text(call, "utf-8")
        record = json.dumps([image and str(image), link.overruns])
        (folder / "record").write_text(record, "utf-8")
        (folder / "record").rename(folder / _LINK)  # other links may run at the same time

        links = links_in(self._scratch)
        if not any(each.overruns for each in links):
            return status
        if overflows and self._may_go_on:
            command.copy_outputs(link, back=True)
        linked = {each.image for each in links}
        if self._may_go_on and not all(each in linked or each.exists() for each in self._images):
            return 0
        print(_STOPPED, file=sys.stderr)
        return status + 1


class _LinkCommand:
    """The command line of GNU ld, lld, or a program that passes it on, such as flip-link."""

    def __init__(self, words: Sequence[str], env: Mapping[str, str]) -> None:
        self._env = env
        self._words = list(_without_response_files(words))
        outputs, maps = self._values("-o", "--output"), self._values("-Map", "--Map")
        self.output = Path(outputs[-1] if outputs else "a.out").absolute()
        self.map = Path(maps[-1]) if maps else None
        self._folders = [Path(), *map(Path, self._values("-L", "--library-path"))]

    def makes(self, image: Path) -> bool:
        """Whether the image's file is this output, or is made from it beside or above it."""

        def stem(file: Path) -> str:
            return _CARGO_HASH.sub("", file.stem).replace("-", "_")

        is_near = self.output.parent.resolve().is_relative_to(image.parent.resolve())
        is_derived = image.suffix != ".elf" and image.name.startswith(f"{self.output.stem}.")
        return is_near and (stem(image) == stem(self.output) or is_derived)

    def copy_outputs(self, link: Link, back: bool) -> None:
        """Copy the program and its map into the link's folder, or from there `back`."""
        for own, copy in ((self.output, link.elf), (self.map, link.map)):
            if own and (copy if back else own).is_file():
                shutil.copy(*((copy, own) if back else (own, copy)))

    def scripts(self) -> dict[range, str]:
        """The text of each script, with its includes, by the words that name it."""
        found = {}
        for words, name in self._options("-T", "--script"):
            if file := self._find(name):
                found[words] = self._flattened(file, _MAX_INCLUDE_DEPTH)
        for index, word in enumerate(self._words):
            is_input = not any(index in words for words in found)
            if is_input and word.endswith((".ld", ".lds", ".x")) and (file := self._find(word)):
                found[range(index, index + 1)] = self._flattened(file, _MAX_INCLUDE_DEPTH)
        if not found:  # GNU ld prints its built-in script, which has regions on AVR
            printed = run([*self._words, "--verbose"], Path(), self._env).stdout
            for text in re.findall(r"^={50}$(.*?)^={50}$", printed, re.MULTILINE | re.DOTALL):
                found[range(len(self._words), len(self._words))] = _without_comments(text)
        return found

    def run_with(self, scripts: Mapping[range, str], link: Link) -> tuple[bool, str]:
        """Link into the link's folder with other scripts. Return success, and the messages."""
        words = self._words.copy()
        for place, _ in self._options("-o", "--output"):
            words[place[-1]] = str(link.elf) if len(place) == 2 else f"--output={link.elf}"
        for place in sorted(scripts, key=lambda place: -place.start):
            # flip-link replaces a script only if the linker has to search for it.
            name = f"sizer-{place.start}.ld"
            (link.folder / name).write_text(scripts[place], "utf-8", "surrogateescape")
            is_input = len(place) == 1 and not words[place.start].startswith("-")
            named = [str(link.folder / name)] if is_input else ["-L", str(link.folder), f"-T{name}"]
            words[place.start : place.stop] = named
        # A region that is made longer may reach into the next one.
        words.append("--no-check-sections")
        words += [] if self._values("-o", "--output") else ["-o", str(link.elf)]
        words += [f"-Map={link.map}"] if self.map else []
        words += [word for folder in self._folders[1:] for word in ("-L", str(folder))]
        done = run(words, Path(), {**self._env, "LC_ALL": "C"})
        return done.returncode == 0, done.stdout + done.stderr

    def _options(self, *names: str) -> Iterator[tuple[range, str]]:
        """The value of each use of an option, with the words that give it."""
        for index, word in enumerate(self._words):
            for name in names:
                if word == name and index + 1 < len(self._words):
                    yield range(index, index + 2), self._words[index + 1]
                elif word.startswith(name if name in ("-T", "-L") else f"{name}="):
                    yield range(index, index + 1), word.removeprefix(name).removeprefix("=")

    def _values(self, *names: str) -> list[str]:
        return [value for _, value in self._options(*names)]

    def _find(self, name: str) -> Path | None:
        return next(filter(os.path.isfile, (folder / name for folder in self._folders)), None)

    def _flattened(self, file: Path, depth: int) -> str:
        text = _without_comments(file.read_text("utf-8", "surrogateescape"))
        self._folders += [*map(Path, _SEARCH_DIR.findall(text)), file.parent.absolute()]

        def included(found: re.Match[str]) -> str:
            inner = self._find(found[1]) if depth else None
            return f"\n{self._flattened(inner, depth - 1)}\n" if inner else found[0]

        return _INCLUDE.sub(included, text)


def _without_response_files(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):  # noqa: PTH113
            yield from shlex.split(Path(word[1:]).read_text("utf-8", "surrogateescape"))
        else:
            yield word


def _without_comments(script: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or " ", script)


def _link_with_room(command: _LinkCommand, overflows: dict[str, int], link: Link) -> dict[str, int]:
    """Make the link's files, and return the bytes that each region lacks.

    The result is empty if more room does not make the link succeed.
    """
    scripts = command.scripts()
    for number, text in enumerate(scripts.values()):
        (link.folder / f"given-{number:03}.ld").write_text(text, "utf-8", "surrogateescape")

    def attempt(added: Mapping[str, int]) -> tuple[bool, str]:
        longer = {place: _lengthened(text, added) for place, text in scripts.items()}
        return command.run_with(longer, link)

    # The linker's own figure is usually enough. A script's assertions may ask for more.
    stated = dict(overflows)
    too_little, enough = -1, 0
    while True:
        has_linked, messages = attempt({name: count + enough for name, count in stated.items()})
        if has_linked:
            break
        still = overflows_in(messages)
        # Without a word on regions, only an assertion such as `size < LENGTH` is worth a retry.
        if enough >= _MAX_OVERRUN or (enough and not still):
            return {}
        stated = still | stated
        too_little, enough = enough, max(16 * enough, 256)
    while not all(stated.values()) and enough - too_little > 1:
        middle = (too_little + enough) // 2
        has_linked, _ = attempt({name: count + middle for name, count in stated.items()})
        too_little, enough = (too_little, middle) if has_linked else (middle, enough)
    added = {name: count + enough for name, count in stated.items()}
    if not has_linked:
        attempt(added)
    if link.map.is_file():
        _restore_lengths(link.map, added)
    return {name: count or enough for name, count in stated.items()}


def _lengthened(script: str, added: Mapping[str, int]) -> str:
    """The script, with that many bytes added to the LENGTH of each of these regions."""
    for name, count in added.items():
        declaration = re.compile(
            rf"((?<![\w.]){re.escape(name)}{_REGION_START}[^=]*?\b(?:LENGTH|len|l)\s*=\s*)"
            rf"(.+?)(?=[\s,]*(?:}}|(?<![\w.])[\w.]+{_REGION_START}))",
            re.DOTALL,
        )
        if found := declaration.search(script):
            # Older versions of flip-link read only sums, so brackets are added where needed.
            length = found[2] if re.fullmatch(r"[\w\s()+*/-]+", found[2]) else f"({found[2]})"
            script = f"{script[: found.start(2)]}{length} + {count}{script[found.end() :]}"
    return script


def _restore_lengths(link_map: Path, added: Mapping[str, int]) -> None:
    """A GNU map lists the regions, which a budget may take its capacity from."""

    def restored(row: re.Match[bytes]) -> bytes:
        length = int(row[3], 16) - added.get(row[2].decode(), 0)
        return b"%s%0*x" % (row[1], len(row[3]), length)

    table, title, rest = link_map.read_bytes().rpartition(b"Linker script and memory map")
    before, heading, rows = table.rpartition(b"Memory Configuration")
    rows = re.sub(rb"(?m)^(([\w.]+) +0x\w+ +0x)(\w+)", restored, rows)
    link_map.write_bytes(before + heading + rows + title + rest)

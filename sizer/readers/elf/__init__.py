"""Read an ELF file's headers with pyelftools, and check them against the file."""

import io
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from elftools.construct import ConstructError
from elftools.elf.structs import ELFStructs
from msgspec.structs import replace

from sizer.files import read_bytes
from sizer.model.elf import SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, Elf, Section, Symbol
from sizer.model.errors import SizerError
from sizer.model.sizes import align_up
from sizer.readers.elf.symbols import read_symbols, symbol_array

MAGIC = b"\x7fELF"
MAX_SECTIONS = 20_000
MAX_SEGMENTS = 1_000
MAX_STORED = 64 << 20
_PF_X, _PF_W = 1, 2
_STT_SECTION = 3


def read_elf(path: Path) -> Elf:
    return parse_elf(read_bytes(path), str(path))


def parse_elf(data: bytes, path: str) -> Elf:
    if not data.startswith(MAGIC):
        raise not_elf(data, path)
    if len(data) < 52:
        raise _cut_short(path, data, "its header", 52)
    if data[4] not in (1, 2) or data[5] not in (1, 2):
        raise damaged(path, "its header names no word size or byte order")
    bits, little_endian = data[4] * 32, data[5] == 1
    (header,) = _table(path, data, _structs(little_endian, bits).Elf_Ehdr, "its header", 0, 1, 0)
    _require_linked(path, header.e_type)
    structs = _structs(
        little_endian, bits, header.e_type, header.e_machine, header.e_ident.EI_OSABI
    )
    if header.e_shnum > MAX_SECTIONS or header.e_phnum > MAX_SEGMENTS:
        raise SizerError(
            f"{path} has more than {MAX_SECTIONS:,} sections or {MAX_SEGMENTS:,} segments, "
            "which is the limit"
        )

    segments = _table(
        path, data, structs.Elf_Phdr, "its program header table",
        header.e_phoff, header.e_phnum, header.e_phentsize,
    )  # fmt: skip
    loads = [segment for segment in segments if segment.p_type == "PT_LOAD"]
    headers = _table(
        path, data, structs.Elf_Shdr, "its section header table",
        header.e_shoff, header.e_shnum if header.e_shoff else 0, header.e_shentsize,
    )  # fmt: skip
    notes = []
    if headers:
        sections = _sections(path, data, headers, header.e_shstrndx, loads)
    else:
        sections = _sections_from(loads)
        notes.append("It has no section headers, so each loaded segment stands for a section.")
    _check_extents(path, data, sections)

    machine = str(header.e_machine).removeprefix("EM_")
    table = next((n for n, section in enumerate(sections) if section.type == "SYMTAB"), None)
    if table is None:
        notes.append("It is stripped, so only sections and totals are known. Keep its symbols.")
        entries = names = b""
    else:
        link = headers[table].sh_link
        if link >= len(sections) or sections[link].type != "STRTAB":
            raise damaged(path, "its symbol table has no names")
        entries, names = _contents(data, sections[table]), _contents(data, sections[link])
    symbols, marks, local = read_symbols(path, entries, names, bits, little_endian, machine)
    sections = _with_unpacked_data(sections, symbols, loads)
    sections = [_less_rounding(each, symbols, entries, bits, little_endian) for each in sections]
    return Elf(
        path, data, machine, bits, little_endian, header.e_flags, header.e_entry,
        tuple(sections), symbols, marks, local, tuple(notes),
    )  # fmt: skip


@lru_cache
def _structs(little_endian: bool, bits: int, *kind: Any) -> ELFStructs:
    """The layouts for a file's type, machine and ABI. Making them takes longer than using them."""
    structs = ELFStructs(little_endian=little_endian, elfclass=bits)
    structs.create_basic_structs()
    structs.create_advanced_structs(*kind)
    return structs


def damaged(path: str, reason: str) -> SizerError:
    return SizerError(f"{path} is a damaged ELF file: {reason}", "Build or copy it again.")


def _cut_short(path: str, data: bytes, part: str, end: int) -> SizerError:
    return SizerError(
        f"{path} is cut short: it has {len(data):,} bytes, but {part} ends at {end:,}",
        "Build or copy it again.",
    )


def _require_linked(path: str, file_type: object) -> None:
    if file_type == "ET_REL":
        raise SizerError(
            f"{path} is an object file, which has not been linked", "Give the linked ELF file."
        )
    if file_type not in ("ET_EXEC", "ET_DYN"):
        raise SizerError(
            f"{path} is an ELF file of type {file_type}, not a program", "Give the linked ELF file."
        )


def _table(
    path: str, data: bytes, struct: Any, part: str, offset: int, count: int, stride: int
) -> list[Any]:
    if not count:
        return []
    size = struct.sizeof()
    if count > 1 and stride < size:
        raise damaged(path, f"the entries of {part} overlap")
    end = offset + (count - 1) * stride + size
    if end > len(data):
        raise _cut_short(path, data, part, end)
    starts = (offset + n * stride for n in range(count))
    try:
        return [struct.parse_stream(io.BytesIO(data[start : start + size])) for start in starts]
    except ConstructError as error:
        raise damaged(path, f"{part} cannot be parsed") from error


def _contents(data: bytes, section: Section) -> bytes:
    return data[section.offset : section.offset + section.size]


def _sections(
    path: str, data: bytes, headers: list[Any], names_index: int, loads: list[Any]
) -> list[Section]:
    if names_index >= len(headers):
        raise damaged(path, "its sections have no names")
    start = headers[names_index].sh_offset
    names = data[start : start + headers[names_index].sh_size]
    # Some linkers leave every physical address at zero, which means "same as virtual".
    if len(loads) > 1 and not any(load.p_paddr for load in loads):
        loads = []
    sections = []
    for index, header in enumerate(headers):
        name = names[header.sh_name : header.sh_name + 256].partition(b"\0")[0]
        kind = str(header.sh_type).removeprefix("SHT_")
        sections.append(
            Section(
                index,
                name.decode(errors="replace") or f"[section {index}]",
                kind,
                header.sh_flags,
                header.sh_addr,
                _load_address(header, loads),
                0 if kind == "NULL" else header.sh_size,
                header.sh_offset,
                header.sh_addralign,
            )
        )
    return sections


def _load_address(header: Any, loads: list[Any]) -> int:
    if not header.sh_flags & SHF_ALLOC or header.sh_type == "SHT_NOBITS":
        return int(header.sh_addr)
    start, size = header.sh_offset, header.sh_size
    in_file = [load for load in loads if 0 <= start - load.p_offset <= load.p_filesz - size]
    in_memory = [load for load in in_file if 0 <= header.sh_addr - load.p_vaddr <= load.p_memsz]
    # armlink writes one segment for all that is stored together, wherever each section runs.
    load = next(iter(in_memory or in_file), None)
    return int(load.p_paddr + start - load.p_offset if load else header.sh_addr)


def _with_unpacked_data(
    sections: list[Section], symbols: Sequence[Symbol], loads: list[Any]
) -> list[Section]:
    """Split each section that armlink has compressed into its variables and its stored bytes.

    armlink's header has the address of the variables and the size of the compressed bytes.
    """
    result = list(sections)
    for section, following in pairwise([*sections, sections[0]]):
        has_segment = any(0 <= section.address - load.p_vaddr < load.p_memsz for load in loads)
        if has_segment or section.load_address == section.address:
            continue
        ends = [s.address + s.size for s in symbols if s.section == section.index and s.size]
        end = max(ends, default=section.end)
        # The zeroed variables of the same execution region follow under the same name.
        is_same_region = following.name == section.name and not following.has_contents
        if is_same_region and following.address > align_up(section.end, following.align or 1):
            end = following.address
        if section.end < end <= section.address + MAX_STORED:
            size = end - section.address
            result[section.index] = replace(
                section, type="NOBITS", load_address=section.address, size=size, compressed=True
            )
            result.append(
                replace(
                    section,
                    index=len(result),
                    name=f"{section.name}.compressed",
                    flags=SHF_ALLOC,
                    address=section.load_address,
                )
            )
    return result


def _less_rounding(
    section: Section, symbols: Sequence[Symbol], entries: bytes, bits: int, little_endian: bool
) -> Section:
    """ILINK rounds its zeroed variables up to where the next section may start, unlike its totals.

    Each input section has a symbol, and a library's variables may have none.
    """
    if section.has_contents or not section.name.rstrip().endswith(" zi"):
        return section
    table = symbol_array(entries, bits, little_endian)
    inputs = table["value"][(table["section"] == section.index) & (table["info"] == _STT_SECTION)]
    last = int(inputs.max(initial=0))
    own = (s for s in symbols if s.section == section.index and s.size and s.address >= last)
    end = max((symbol.address + symbol.size for symbol in own), default=0)
    is_rounded = last and section.address < end < section.end <= align_up(end, 8)
    return replace(section, size=end - section.address) if is_rounded else section


def _sections_from(loads: list[Any]) -> list[Section]:
    sections = [Section(0, "[section 0]", "NULL", 0, 0, 0, 0)]
    for number, load in enumerate(loads):
        flags = SHF_ALLOC
        flags |= SHF_EXECINSTR if load.p_flags & _PF_X else 0
        flags |= SHF_WRITE if load.p_flags & _PF_W else 0
        name, stored = f"LOAD{number}", load.p_filesz
        sections.append(
            Section(
                len(sections), name, "PROGBITS", flags,
                load.p_vaddr, load.p_paddr, stored, load.p_offset,
            )
        )  # fmt: skip
        if load.p_memsz > stored:
            start, size = load.p_vaddr + stored, load.p_memsz - stored
            sections.append(
                Section(len(sections), f"{name}.bss", "NOBITS", flags, start, start, size)
            )
    return sections


def _check_extents(path: str, data: bytes, sections: list[Section]) -> None:
    for section in sections:
        end = section.offset + section.size
        if section.has_contents and section.size and end > len(data):
            raise _cut_short(path, data, f"section {section.name}", end)
        # Addresses and sizes are summed as signed 64-bit numbers.
        highest = max(section.address, section.load_address)
        if section.allocated and (highest >= 1 << 61 or section.size >= 1 << 46):
            raise SizerError(
                f"{path} has section {section.name} beyond the limits: "
                "2^61 for an address, 2^46 for a size"
            )
    if sum(section.size for section in sections if section.has_contents) > len(data):
        raise damaged(path, "its sections overlap in the file")
    if sum(s.size for s in sections if s.allocated and s.has_contents) > MAX_STORED:
        raise SizerError(f"{path} loads more than {MAX_STORED >> 20} MiB, which is the limit")
    if not any(section.allocated and section.size for section in sections):
        raise SizerError(
            f"{path} has no code or data to load",
            "Check that the linker script was used: without its entry point all is discarded.",
        )


# Say what a file is when it is not the ELF file that was expected.

_GIVE_ELF = "Give the ELF file that it was made from."
_LINKED = "Give the linked ELF file of the firmware."
_BIN = "Give the ELF file that it was made from; --bin takes an image for its length."

_FORMATS = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to get the file."),
    (rb"!<(arch|thin)>\n", "an archive of object files", _LINKED),
    (rb"(\xef\xbb\xbf)?\s*:[0-9A-Fa-f]{10}", "an Intel HEX file", _GIVE_ELF),
    (rb"S[0-3][0-9A-Fa-f]{8}", "a Motorola S-record file", _GIVE_ELF),
    (rb"UF2\n", "a UF2 image", _GIVE_ELF),
    (rb"\xe9[\x01-\x10]", "an ESP flash image (.bin)", _BIN),
    (rb"\xfd7zXZ|\x1f\x8b|PK\x03\x04|\x28\xb5\x2f\xfd", "a compressed file", "Unpack it first."),
    (rb"MZ|\xcf\xfa\xed\xfe", "a Windows or macOS program", _LINKED),
    (rb"\0asm", "a WebAssembly module", _LINKED),
)


def not_elf(data: bytes, path: str) -> SizerError:
    if not data:
        return SizerError(f"{path} is empty", "Build or copy it again.")
    for pattern, what, fix in _FORMATS:
        if re.match(pattern, data[:64]):
            return SizerError(f"{path} is {what}, not an ELF file", fix)
    if path.lower().endswith(".bin"):
        return SizerError(f"{path} is a raw image (.bin), not an ELF file", _BIN)
    return SizerError(f"{path} is not an ELF file or a sizer snapshot", _LINKED)

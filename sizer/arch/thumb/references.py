"""References in ARM Thumb code: branches, movw/movt pairs, literal pools, adr, tbb and tbh."""

import numpy as np

from sizer.arch.scan import Program, Scan, Uses, halfwords, instruction_starts
from sizer.model.arrays import Flags, Ints, among, firsts, sign_extend
from sizer.model.contents import Contents

_BLX_REGISTER = 0x4780


def scan(program: Program) -> Scan:
    contents = program.contents
    half = halfwords(contents)
    wide = half >= 0xE800
    index = instruction_starts(wide, program)
    marks = contents.elf.marks
    arm_state = contents.position_in(marks.section, marks.address)[marks.letter == ord("a")]
    functions = program.functions
    found = Scan(widths=wide.astype(np.uint8) * 2 + 2)
    if len(arm_state):
        index = index[~among(functions.find(index * 2), np.sort(functions.find(arm_state)))]
        found.notes = ("It has code in ARM state, whose references are not followed.",)

    narrow, long = index[~wide[index]], index[wide[index]]
    _narrow(found, contents, narrow * 2, half[narrow].astype(np.int64))
    first, second = half[long].astype(np.int64), half[long + 1].astype(np.int64)
    _branches(found, contents, long * 2, first, second)
    _pc_relative(found, contents, long * 2, first, second)
    _move_pairs(found, program, long * 2, first, second)

    # Without tbb, a switch calls a helper that reads the table after the call, or adds to the pc.
    table_branch = long[(first & 0xFFF0 == 0xE8D0) & (second & 0xFFE0 == 0xF000)] * 2 + 4
    to_pc = narrow[np.isin(half[narrow] & 0xFF87, (0x4487, 0x4687))] * 2 + 2
    load_pc = long[(first & 0xFFF0 == 0xF850) & (second & 0xFFC0 == 0xF000)] * 2 + 4
    site, target = Uses.joined(found.calls)
    is_helper = [name.startswith("__gnu_thumb1_case") for name in program.names]
    helpers = functions.start[np.array(is_helper, bool)]
    after_helper = site[np.isin(contents.position(target), helpers)] + 4
    after = np.concatenate([table_branch, to_pc, load_pc, after_helper])
    found.tables = np.concatenate([after, after + 2])  # a table of words is aligned first
    return found


def _literal_base(contents: Contents, site: Ints) -> Ints:
    return (contents.address_at(site) + 4) & ~3


def _narrow(found: Scan, contents: Contents, site: Ints, op: Ints) -> None:
    def select(keep: Flags) -> tuple[Ints, Ints]:
        return site[keep], op[keep]

    at, ldr = select(op & 0xF800 == 0x4800)
    found.literals.append(Uses(at, _literal_base(contents, at) + (ldr & 0xFF) * 4))
    at, adr = select(op & 0xF800 == 0xA000)
    found.addresses.append(Uses(at, _literal_base(contents, at) + (adr & 0xFF) * 4))
    at, b = select(op & 0xF800 == 0xE000)
    found.jumps.append(Uses(at, contents.address_at(at) + 4 + sign_extend(b & 0x7FF, 11) * 2))
    at, b = select((op >= 0xD000) & (op < 0xDE00))
    found.jumps.append(Uses(at, contents.address_at(at) + 4 + sign_extend(b & 0xFF, 8) * 2))
    found.indirect_calls = site[op & 0xFF87 == _BLX_REGISTER]


def _branches(found: Scan, contents: Contents, site: Ints, first: Ints, second: Ints) -> None:
    keep = (first & 0xF800 == 0xF000) & (second & 0x8000 != 0)
    site, first, second = site[keep], first[keep], second[keep]
    sign, j1, j2, low = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, (second & 0x7FF) << 1
    here = contents.address_at(site) + 4

    always = second & 0x5000 != 0  # bl, blx or b.w
    far = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | (first & 0x3FF) << 12 | low
    base = np.where(second & 0x1000, here, here & ~3)
    transfers, links = Uses(site, base + sign_extend(far, 25)), second & 0x4000 != 0
    found.calls.append(transfers.only(links))
    found.jumps.append(transfers.only(always & ~links))

    conditional = ~always & (first & 0x380 != 0x380)
    near = sign << 20 | j2 << 19 | j1 << 18 | (first & 0x3F) << 12 | low
    found.jumps.append(Uses(site[conditional], (here + sign_extend(near, 21))[conditional]))


def _pc_relative(found: Scan, contents: Contents, site: Ints, first: Ints, second: Ints) -> None:
    keep = first & 0xF == 0xF
    site, first, second = site[keep], first[keep], second[keep]
    base, up = _literal_base(contents, site), np.where(first & 0x80, 1, -1)

    ldr = first & 0xFF7F == 0xF85F
    found.literals.append(Uses(site[ldr], (base + up * (second & 0xFFF))[ldr]))
    ldrd = first & 0xFF7F == 0xE95F
    scaled = base + up * (second & 0xFF) * 4
    found.literals += [Uses(site[ldrd], scaled[ldrd]), Uses(site[ldrd], scaled[ldrd] + 4)]
    vldr = (first & 0xFF3F == 0xED1F) & (second & 0xE00 == 0xA00)
    found.addresses.append(Uses(site[vldr], scaled[vldr]))
    adr = np.isin(first & 0xFBFF, (0xF20F, 0xF2AF)) & (second & 0x8000 == 0)
    found.addresses.append(Uses(site[adr], (base - up * _twelve_bits(first, second))[adr]))


def _twelve_bits(first: Ints, second: Ints) -> Ints:
    return (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | second & 0xFF


def _move_pairs(found: Scan, program: Program, site: Ints, first: Ints, second: Ints) -> None:
    """Pair each movt with the last movw to the same register in the same function."""
    keep = np.flatnonzero((first & 0xFB70 == 0xF240) & (second & 0x8000 == 0))
    group = program.functions.find(site[keep]) << 4 | second[keep] >> 8 & 0xF
    order = np.argsort(group, kind="stable")
    keep, group = keep[order], group[order]
    site, is_top = site[keep], first[keep] & 0x80 != 0
    value = (first[keep] & 0xF) << 12 | _twelve_bits(first[keep], second[keep])
    low = np.maximum.accumulate(np.arange(len(keep)) * (~is_top | firsts(group)))
    paired = is_top & ~is_top[low]
    found.numbers.append(Uses(site[paired], value[paired] << 16 | value[low[paired]]))
    found.partners.append(Uses(site[paired], site[low[paired]]))

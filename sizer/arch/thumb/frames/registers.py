"""The registers that a Thumb instruction may write, as bits, or may read, as a list.

A narrow instruction is `op`, and a wide one has the halfwords `first` and `second`.
"""

import numpy as np

from sizer.arch.thumb.opcodes import PC, SP
from sizer.model.arrays import Ints, first_match


def narrow_writes(op: Ints) -> Ints:
    group, low, upper, low_list = op >> 11, 1 << (op & 7), 1 << (op >> 8 & 7), op & 0xFF
    compares = np.isin(op & 0xFFC0, (0x4200, 0x4280, 0x42C0))
    choices = (
        (group <= 0b00011, low),
        (np.isin(group, (0b00100, 0b00110, 0b00111, 0b01001, 0b10011, 0b10100, 0b10101)), upper),
        ((op & 0xFC00 == 0x4000) & ~compares, low),
        (op & 0xFD00 == 0x4400, 1 << (op >> 4 & 8 | op & 7)),  # add and mov, of any register
        ((op >= 0x5600) & (op < 0x6000), low),  # loads with a register offset
        (np.isin(group, (0b01101, 0b01111, 0b10001)), low),  # loads
        (op & 0xF700 == 0xB200, low),  # extensions and reversals
        (op & 0xFE00 == 0xBC00, low_list | (op & 0x100) << 7),  # pop
        (group == 0b11000, upper),  # stm
        (group == 0b11001, upper | low_list),  # ldm
        (op & 0xFF00 == 0xDF00, op * 0 + 0xF),  # svc
    )
    return first_match(choices)


def wide_writes(first: Ints, second: Ints) -> Ints:
    base, loaded, result = 1 << (first & 15), 1 << (second >> 12), 1 << (second >> 8 & 15)
    loads, not_pc = first >> 4 & 1, ~(1 << PC)
    written_back: Ints = base * (first >> 5 & 1)
    # With the pc as its destination, a load of less than a word is a hint.
    single = np.where(first & 0x60 == 0x40, loaded, loaded & not_pc) * loads
    single |= base * ((first & 0x80 == 0) & (second & 0x900 == 0x900)) & not_pc
    is_coprocessor = first & 0xEC00 == 0xEC00
    choices = (
        (first & 0xFE40 == 0xE800, np.where(loads, second, 0) | written_back),  # ldm and stm
        (first == 0xE97F, base * 0),  # sg
        (first & 0xFFF0 == 0xE840, result),  # strex and tt
        (first & 0xFFF0 == 0xE8C0, 1 << (second & 15) & not_pc),  # the other exclusive stores
        (first & 0xFF70 == 0xE850, loaded & not_pc),  # exclusive loads, and tbb
        (
            first & 0xFE40 == 0xE840,
            np.where(loads, loaded | result, 0) | written_back,
        ),  # ldrd and strd
        ((first & 0xFFF0 == 0xEA50) & (second & 13 == 13), (base | base >> 1 | result) & 0x5FFF),
        (first & 0xFE00 == 0xEA00, result & not_pc),
        (is_coprocessor & (first & 0x3E0 == 0x040), (loaded | base) * loads),  # to two registers
        (is_coprocessor & (first & 0x200 == 0), written_back),
        (is_coprocessor, loaded * loads * (second >> 4 & 1) * (first & 0x100 == 0) & not_pc),
        ((first & 0xF800 == 0xF000) & (second < 0x8000), result & not_pc),
        ((first & 0xFFE0 == 0xF3E0) & (second & 0xD000 == 0x8000), result),  # mrs
        (first & 0xFE00 == 0xF800, single),
        (first & 0xFF80 == 0xFB80, (loaded | result) & not_pc),  # long multiplies, and divides
        (first & 0xFE00 == 0xFA00, result & not_pc),
    )
    return first_match(choices)


def narrow_reads(op: int) -> list[int]:
    low, middle, third, upper = op & 7, op >> 3 & 7, op >> 6 & 7, op >> 8 & 7
    match op >> 11:
        case 0b00100 | 0b01001 | 0b10100 | 0b11010 | 0b11011 | 0b11100:
            return []  # constants, literals and branches
        case 0b10011 | 0b10101:  # a local, or its address
            return [SP]
        case 0b10010:
            return [upper, SP]
        case 0b00000 | 0b00001 | 0b00010 | 0b01101 | 0b01111 | 0b10001:  # shifts and loads
            return [middle]
        case 0b00101 | 0b00110 | 0b00111 | 0b11001:
            return [upper]
        case 0b00011:
            return [middle] if op & 0x400 else [middle, third]
        case 0b01000 if op & 0x400:  # add and cmp, then mov and bx, of any register
            return [op >> 3 & 15] if op & 0x200 else [op >> 3 & 15, op >> 4 & 8 | low]
        case 0b01010 | 0b01011:
            return [low, middle, third]
        case 0b11000:  # stm
            return [upper, *listed(op & 0xFF)]
        case 0b10110 if op & 0x600 == 0x400:  # push
            return [SP, *listed(op & 0xFF | (op & 0x100) << 6)]
        case 0b10110 | 0b10111 if op >> 8 in (0xB0, 0xBC, 0xBD, 0xBF):  # add sp, pop and it
            return [] if op >> 8 == 0xBF else [SP]
    return [low, middle]


def wide_reads(first: int, second: int) -> list[int]:
    base = first & 15
    if first & 0xF800 == 0xF000:
        is_branch = second >= 0x8000 and first & 0xFFE0 != 0xF380  # but for msr
        keeps_some = first & 0xFBF0 in (0xF2C0, 0xF360)  # movt and bfi
        is_movw = first & 0xFBF0 == 0xF240
        return [] if is_branch or is_movw else [base, second >> 8 & 15][: 1 + keeps_some]
    if first & 0xFE40 == 0xE800:  # ldm and stm
        return [base] if first & 0x10 else [base, *listed(second)]
    if first & 0xFE90 == 0xF890 or first & 0xFF50 == 0xE950:  # loads with a constant offset
        return [base]
    return [base, second >> 12, second >> 8 & 15, second & 15]


def listed(registers: int) -> list[int]:
    return [register for register in range(16) if registers >> register & 1]

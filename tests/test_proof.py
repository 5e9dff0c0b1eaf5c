import struct

import pytest

import sizer
from tests.builds import RODATA, TEXT, built, made, rust, thumb, words
from tests.elf_writer import Sec, Sym
from tests.gate.helpers import broken, check_one
from tests.paths import ROOT, elf

LEVELS = ("size", "symbols", "bytes")
MAIN, F, G = (rust(name) for name in ("app::main", "a::f", "a::g"))


def verdicts(base, head, **options):
    return [sizer.prove(base, head, level=level, **options).ok for level in LEVELS]


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ("c6-base", "c6-unused", [True, True, True]),
        ("c6-base", "c6-fixed", [True, True, True]),
        ("m4-leak", "m4-leak-relocs", [True, True, True]),
        ("m4-base", "m4-edited", [True, True, False]),
        ("c6-base", "c6-variants", [False, False, False]),
        ("c6-base", "c6-diag", [False, False, False]),
    ],
)
def test_the_three_levels(base, head, expected):
    assert verdicts(built(base), built(head)) == expected


def test_a_failure_lists_the_residue_by_owner_and_its_cause():
    proof = sizer.prove(built("c6-base"), built("c6-leak"), level="size")
    first = proof.residue[0]
    assert (first.crate, first.name, first.head, first.change) == (
        "opcodes", "table in opcodes::float_code", 1200, "new",
    )  # fmt: skip
    assert proof.account[0].through[0].target == "opcodes::float_code"


def test_bytes_that_move_between_symbols_pass_only_by_size(tmp_path):
    base = thumb(tmp_path, {F: [1, 2], G: []}, name="base.elf")
    head = thumb(tmp_path, {F: [1], G: [2]}, name="head.elf")
    assert verdicts(base, head) == [True, False, False]


def test_it_says_when_only_addresses_moved(tmp_path):
    base = thumb(tmp_path, {MAIN: [F, G], F: [1], G: [2, 3]}, name="base.elf")
    head = thumb(tmp_path, {MAIN: [F, G], G: [2, 3], F: [1]}, name="head.elf")
    assert verdicts(base, head) == [True, True, False]
    assert sizer.prove(base, head, level="bytes").summary == "Only addresses moved."


def test_calling_another_function_is_more_than_an_address(tmp_path):
    base = thumb(tmp_path, {MAIN: [F, G], F: [1], G: [2]}, name="base.elf")
    head = thumb(tmp_path, {MAIN: [G, F], F: [1], G: [2]}, name="head.elf")
    assert "contents differ" in sizer.prove(base, head, level="bytes").summary


def test_it_says_when_only_panic_lines_moved(tmp_path):
    base, head = (
        thumb(
            tmp_path,
            {MAIN: ["at"]},
            {"file": b"src/a.rs", "at": ["file", 8, line, 5]},
            f"{line}.elf",
            rodata=RODATA + 4,
        )
        for line in (10, 11)
    )
    assert sizer.prove(base, head, level="bytes").summary == "Only panic line numbers moved."


def stamped(folder, name, fill, version=b"1.0", named=b"noon"):
    descriptor = bytearray(b"\x32\x54\xcd\xab".ljust(256, b"\0"))
    descriptor[16:19], descriptor[80:112], descriptor[144:176] = version, fill * 32, fill * 32
    sections = [
        Sec(".flash.appdesc", TEXT, bytes(descriptor)),
        Sec(".note.gnu.build-id", TEXT + 256, words(4, 20, 3) + b"GNU\0" + fill * 20, type="NOTE"),
        Sec(".rodata", TEXT + 292, words(TEXT + 300, 4) + named),
    ]
    return made(
        folder, sections, [Sym(rust("app::BUILT"), TEXT + 292, 8, ".rodata", "object")], name
    )


def test_stamps_are_masked_and_listed(tmp_path):
    base = stamped(tmp_path, "base.elf", b"a")
    proof = sizer.prove(base, stamped(tmp_path, "head.elf", b"b"), level="bytes")
    assert (proof.ok, proof.masked) == (True, ("app descriptor date and hash", "build ID"))
    assert proof.base_sha256 != proof.head_sha256
    assert not sizer.prove(base, stamped(tmp_path, "v.elf", b"a", version=b"1.1"), level="bytes").ok


def test_a_named_stamp_masks_the_text_that_it_points_at(tmp_path):
    base, head = (
        stamped(tmp_path, "base.elf", b"a"),
        stamped(tmp_path, "head.elf", b"a", named=b"dusk"),
    )
    assert not sizer.prove(base, head, level="bytes").ok
    assert sizer.prove(base, head, level="bytes", stamps=["*::BUILT"]).ok
    with pytest.raises(sizer.SizerError, match='no symbol "BUILD"'):
        sizer.prove(base, head, level="bytes", stamps=["BUILD"])


def test_one_changed_byte_anywhere_fails_the_bytes_level(tmp_path):
    def build(name, data):
        symbols = [Sym("f", TEXT | 1, 6, ".text"), Sym("g", TEXT + 9, 4, ".text")]
        return sizer.load(made(tmp_path, [Sec(".text", TEXT, bytes(data), "AX")], symbols, name))

    data = b"\1" * 6 + b"\0\0" + b"\1" * 8
    base = build("base.elf", data)
    for at in range(len(data)):
        head = build("head.elf", data[:at] + b"\xff" + data[at + 1 :])
        assert verdicts(base, head)[::2] == [True, False], at


def test_stripped_files_cannot_prove_their_symbols(tmp_path):
    base, head = (
        made(tmp_path, [Sec(".text", TEXT, fill * 8, "AX")], name=f"{fill[0]}.elf")
        for fill in (b"a", b"b")
    )
    assert sizer.prove(base, head, level="size").ok
    assert not sizer.prove(base, head, level="bytes").ok
    with pytest.raises(sizer.SizerError, match="stripped"):
        sizer.prove(base, head, level="symbols")


def located(folder, line, order, length=8):
    functions = {name: {MAIN: ["at", F], F: [1]}[name] for name in order}
    data = {"file": b"src/a.rs", "at": ["file", length, line, 5]}
    path = thumb(folder, {G: [MAIN], **functions}, data, f"{line}-{length}.elf", rodata=RODATA + 4)
    return sizer.load(path)


def test_the_code_level_sets_aside_panic_lines_and_places(tmp_path):
    base, head = located(tmp_path, 10, (MAIN, F)), located(tmp_path, 14, (F, MAIN))
    proof = sizer.prove(base, head, level="code")
    assert (proof.ok, proof.masked) == (True, ("addresses", "panic lines"))
    summary = sizer.prove(base, head, level="bytes").summary
    assert summary == "Only addresses and panic line numbers moved."
    assert not sizer.prove(base, located(tmp_path, 14, (F, MAIN), length=7), level="code").ok


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [("c6-base", "c6-fixed", True), ("m4-base", "m4-edited", False), ("c-base", "c-grown", False)],
)
def test_the_code_level_on_real_builds(base, head, expected):
    assert sizer.prove(built(base), built(head), level="code").ok is expected


def test_stamps_are_masked_at_the_code_level(tmp_path):
    base, head = stamped(tmp_path, "a.elf", b"a"), stamped(tmp_path, "b.elf", b"b", named=b"dusk")
    assert not sizer.prove(base, head, level="code").ok
    assert sizer.prove(base, head, level="code", stamps=["*::BUILT"]).ok


def test_a_snapshot_of_format_1_cannot_prove_code():
    with pytest.raises(sizer.SizerError, match="without its code"):
        sizer.prove(ROOT / "tests/stored/snapshot-1.json", built("m4-base"), level="code")


def test_code_that_cannot_be_read_is_not_proved_or_put_down_to_addresses(tmp_path):
    def build(name, order, **header):
        code = b"".join({"f": b"ffff", "g": b"gggg"}[each] for each in order)
        symbols = [Sym(each, TEXT + 4 * n, 4, ".text") for n, each in enumerate(order)]
        kept = header.pop("symbols", symbols)
        return made(tmp_path, [Sec(".text", TEXT, code, "AX")], kept, name, **header)

    for header, reason in (({"machine": "MIPS"}, "cannot read"), ({"symbols": ()}, "stripped")):
        base, head = build("base.elf", "fg", **header), build("head.elf", "gf", **header)
        assert sizer.prove(base, base, level="code").ok
        with pytest.raises(sizer.SizerError, match=reason):
            sizer.prove(base, head, level="code")
        assert not sizer.prove(base, head, level="bytes").summary.startswith("Only")


def test_a_shape_leaves_out_address_bits_and_no_others(tmp_path):
    def shape(branch, gap):
        """`branch` is the first halfword of a conditional branch to g, without its offset."""
        code = struct.pack("<2H", branch, 0x8000 | gap // 2) + bytes(gap) + b"\x70\x47"
        symbols = [Sym("f", TEXT | 1, 4, ".text"), Sym("g", TEXT + 5 + gap, 2, ".text")]
        path = made(tmp_path, [Sec(".text", TEXT, code, "AX")], symbols)
        return sizer.load(path)._measured.items[0].shape

    beq, bne = 0xF000, 0xF040
    assert shape(beq, 0) == shape(beq, 12) != shape(bne, 12)


def test_a_budget_can_ask_for_the_same_code(tmp_path):
    rule = 'zero_delta = "code"'
    assert check_one(tmp_path, rule, elf("m4-unused"), elf("m4-base")).ok
    (verdict,) = broken(check_one(tmp_path, rule, elf("m4-edited"), elf("m4-base")))
    assert verdict.message.startswith("not proved at the code level")

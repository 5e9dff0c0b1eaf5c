"""The stack's budget keys, the holes that they close, and the stack in a diff."""

import json

import pytest

import sizer
from sizer.budget import parse_budget
from tests.cli import run
from tests.gate.helpers import broken, check_one, write_budget
from tests.paths import ROOT, elf

CHAIN = """
FN int parse(void) { LOCALS(%d); return PORT; }
FN int main(void) { return parse() + 1; }
"""
HOLES = """
int rom_crc(void);
FN int walk(int left) { LOCALS(40); return left ? walk(left - 1) ^ walk(left / 2) ^ PORT : 0; }
FN int use(char *bytes) { return *bytes; }
FN int copy(int length) { return use(__builtin_alloca(length)) + 1; }
FN int plugin(void) { LOCALS(3000); return PORT; }
FN int jump(void) { return ((int (*)(void))(PORT ^ PORT))() + 1; }
FN int main(void) { return walk(PORT) + copy(PORT) + jump() + rom_crc(); }
"""
ROM = "-Wl,--defsym=rom_crc=0x08700001"
HANDLERS = """
FN void on_tick(void) { LOCALS(96); }
FN void on_byte(void) { LOCALS(200); }
FN void worker(void) { LOCALS(600); }
void (*volatile started)(void);
FN int main(void) { started = worker; ((volatile char *)0xE000E400)[PORT] = PORT; return PORT; }
VECTORS([15] = on_tick, [16] = on_byte, [17] = on_byte);
"""


def test_each_limit_passes_at_the_figure_and_fails_one_byte_off(compiled, tmp_path):
    base, head = compiled(CHAIN % 200, "base"), compiled(CHAIN % 1000)
    stack = sizer.stack(head)
    for rule, passing, step in (
        ("max_stack", stack.depth, -1),
        ("min_stack_headroom", stack.available - stack.depth, 1),
        ("max_stack_growth", 800, -1),
        ("max_frame", 1000, -1),
    ):
        assert broken(check_one(tmp_path, f"{rule} = {passing}", head, base)) == []
        (verdict,) = broken(check_one(tmp_path, f"{rule} = {passing + step}", head, base))
        assert (verdict.rule, verdict.excess) == (rule, 1)
        assert "parse" in (*verdict.chain, verdict.subject)


def test_holes_stop_a_pass_until_the_printed_lines_are_pasted(compiled, tmp_path):
    head = compiled(HOLES, "fw", ROM)
    assert sorted(h.kind for h in sizer.stack(head).holes) == [
        "alloca",
        "pointer",
        "recursion",
        "rom",
    ]
    sure, unsure = broken(check_one(tmp_path, "max_stack = 20\nmin_stack_headroom = 1", head))
    assert (sure.warn, unsure.warn) == (False, True)
    error = check_one(tmp_path, "max_stack = 2000", head).error
    lines = "\n".join(line for line in error.split("\n  ") if line.startswith("stack."))
    assert broken(check_one(tmp_path, f"max_stack = 2000\n{lines}", head)) == []
    with_plugin = lines.replace("[]", '["plugin"]')
    (verdict,) = broken(check_one(tmp_path, f"max_stack = 2000\n{with_plugin}", head))
    assert verdict.chain[-2:] == ("jump", "plugin")
    misspelled = check_one(
        tmp_path, f"max_stack = 2000\n{lines.replace('[]', '[`plugn`]')}".replace("`", '"'), head
    )
    assert "plugin" in misspelled.error


def test_the_command_takes_the_budgets_lines(compiled, tmp_path):
    head = compiled(HOLES, "fw", ROM)
    budget = write_budget(tmp_path, "stack.recursion.walk = 100\nstack.size = 512", head)
    stack = json.loads(
        run("stack", head, "--budget", budget, "--entry", "walk", "-f", "json").stdout
    )
    frame = next(frame["bytes"] for frame in stack["frames"] if frame["name"] == "walk")
    walk = stack["entries"][0]
    assert (walk["depth"], walk["complete"], stack["available"]) == (100 * frame, True, 512)


def test_growth_allows_old_holes_and_no_new_one(compiled, tmp_path):
    plain, holed = compiled(CHAIN % 200, "plain"), compiled(HOLES, "holed", ROM)
    later = compiled(HOLES.replace("left / 2", "left / 4"), "later", ROM)
    assert broken(check_one(tmp_path, "max_stack_growth = 0", later, holed)) == []
    assert "new holes" in check_one(tmp_path, "max_stack_growth = 9000", holed, plain).error


def test_a_frame_sized_at_run_time_is_not_under_any_limit(compiled, tmp_path):
    head = compiled(HOLES, "fw", ROM)
    assert "copy" in check_one(tmp_path, "max_frame = 4000", head).error
    assert broken(check_one(tmp_path, "max_frame = 4000\nstack.frame.copy = 4001", head))


def test_nesting_and_threads(compiled, tmp_path):
    head = compiled(HANDLERS)
    start = sizer.stack(head).start.depth
    for stated, added in (
        ("", 2 * 200 + 96 + 3 * 36),
        ("stack.nesting = 1", 236),
        ("stack.nesting = 0", 0),
    ):
        (verdict,) = broken(check_one(tmp_path, f"max_stack = 1\n{stated}", head))
        assert verdict.value == start + added
    assert broken(check_one(tmp_path, "stack.threads.worker = 672", head)) == []
    (verdict,) = broken(check_one(tmp_path, "stack.threads.worker = 671", head))
    assert (verdict.subject, verdict.excess) == ("worker", 1)


def test_one_line_closes_the_recursion_of_formatting(tmp_path):
    assert [hole.title for hole in sizer.stack(elf("m4-float")).holes] == [
        "recursion in formatting"
    ]
    rules = 'max_stack = "8 KiB"\nstack.recursion.formatting = 3'
    assert broken(check_one(tmp_path, rules, "m4-float")) == []


def test_an_images_tables_add_to_the_defaults(tmp_path):
    text = """[defaults]
    stack = { cost.rom = 512, nesting = 2 }
    [image.fw]
    elf = "fw.elf"
    stack = { cost.crc = 64, nesting = 1 }"""
    stack = parse_budget(text, tmp_path / "sizer.toml").images["fw"].stack
    assert (stack.cost, stack.nesting) == ({"rom": 512, "crc": 64}, 1)


def test_a_snapshot_gives_the_same_answer(tmp_path):
    sizer.load(elf("c6-base")).save(tmp_path / "fw.json")
    stored, fresh = sizer.stack(tmp_path / "fw.json"), sizer.stack(elf("c6-base"))
    assert (stored.entries, stored.holes, stored.frames) == (
        fresh.entries,
        fresh.holes,
        fresh.frames,
    )


def test_a_snapshot_of_format_1_says_that_it_has_no_frames():
    old = next(
        path
        for path in sorted((ROOT / "tests" / "stored").rglob("*.json"))
        if '"sizer-snapshot"' in path.read_text("utf-8")[:100]
    )
    with pytest.raises(sizer.SizerError, match="earlier sizer"):
        sizer.stack(old)


def test_a_diff_and_the_comment_mention_a_frame_that_grew_much(compiled, tmp_path):
    base, near, head = (compiled(CHAIN % size, f"fw{size}") for size in (200, 240, 504))
    assert sizer.diff(base, near).stack is None
    change, back = sizer.diff(base, head).stack, sizer.diff(head, base).stack
    assert [(row.name, row.delta) for row in change.frames] == [("parse", 304)]
    assert (change.depth.delta, back.depth.delta) == (304, -304)
    report = tmp_path / "report.json"
    report.write_text(sizer.to_json(sizer.check(write_budget(tmp_path, "", head, base))))
    assert "`parse` +304" in run("comment", report, "--dry-run").stdout


@pytest.mark.parametrize(
    "installing",
    [
        "void (*ram_vector_table[48])(void);\n#define INSTALL ram_vector_table[20] = on_adc",
        'void (*slots[48])(void) __attribute__((section(".bss.x")));\n'
        "static inline void __NVIC_SetVector(int n, void (*to)(void)) { slots[n + PORT] = to; }\n"
        "#define INSTALL __NVIC_SetVector(20, on_adc)",
    ],
    ids=["table", "inlined installer"],
)
def test_handlers_that_are_installed_at_run_time_must_be_stated(compiled, tmp_path, installing):
    handler = "FN void on_adc(void) { LOCALS(800); }"
    built = compiled(f"{installing}\n{handler}\nFN int main(void) {{ INSTALL; return PORT; }}")
    assert "stack.interrupts = " in check_one(tmp_path, "max_stack = 500", built).error
    stated = check_one(tmp_path, "max_stack = 500\nstack.interrupts = ['on_adc']", built)
    assert [verdict.rule for verdict in broken(stated)] == ["max_stack"]
    assert check_one(tmp_path, "max_stack = 500\nstack.interrupts = []", built).ok


@pytest.mark.parametrize(
    "rules", ["", "max_stack = 5000", "min_stack_headroom = 1\nwarn = 'min_stack_headroom'"]
)
def test_a_sure_overflow_fails_unless_it_is_listed_in_warn(compiled, tmp_path, rules):
    built = compiled(CHAIN % 1000)
    result = check_one(tmp_path, f"stack.size = 900\n{rules}", built)
    (failure,) = (verdict for verdict in result.rules if not (verdict.ok or verdict.warn))
    assert (result.ok, failure.rule, failure.chain[-1]) == (False, "stack", "parse")
    assert check_one(tmp_path, "stack.size = 900\nwarn = 'stack'", built).ok
    assert all(verdict.ok for verdict in check_one(tmp_path, "stack.size = 2000", built).rules)


def test_init_limits_a_stack_that_is_known_in_full(compiled, tmp_path):
    for source, flags, is_on in (CHAIN % 200, (), True), (HOLES, (ROM,), False):
        (tmp_path / "sizer.toml").unlink(missing_ok=True)
        run("init", tmp_path, "--elf", compiled(source, "fw", *flags))
        assert ("\nmin_stack_headroom = " in (tmp_path / "sizer.toml").read_text()) == is_on


@pytest.mark.parametrize(("locals_", "words"), [(2000, "can overflow"), (200, "may overflow")])
def test_an_overflow_is_sure_if_it_comes_before_the_guess(compiled, tmp_path, locals_, words):
    built = compiled(f"""
        FN int deep(void) {{ LOCALS(1500); return PORT; }}
        FN int main(void) {{ LOCALS({locals_}); HIDE(deep); return HIDDEN() + 1; }}
    """)
    budget = write_budget(tmp_path, "stack.size = 1000", built)
    assert words in run("stack", "--budget", budget).stdout


TWO_HANDLERS = """
FN void on_tick(void) { LOCALS(96); }
FN void on_byte(void) { LOCALS(2000); }
FN int main(void) { return PORT; }
__attribute__((section("%s"), used)) const void *const vectors[] = {  /* not VECTORS */
    %s, Reset, on_tick, on_tick, [15] = on_tick, [16] = %s, [17] = on_byte
};
"""


@pytest.mark.parametrize(
    ("top", "other"),
    [("_top", "0"), ("_top - 1", "0"), ("0", "0"), ("_top", "(void *)0x1fff0401")],
    ids=["usual", "RAM's last byte", "no stack pointer", "an entry that leads into ROM"],
)
@pytest.mark.parametrize(
    ("section", "entry"), [(".vectors", "Reset"), (".init", "Reset"), (".init", "main")]
)
def test_an_odd_vector_table_hides_no_handler(compiled, tmp_path, top, other, section, entry):
    built = compiled(TWO_HANDLERS % (section, top, other), "fw", f"-Wl,-e,{entry}")
    handlers = {each.name for each in sizer.stack(built).entries if each.kind == "interrupt"}
    assert handlers - {"0x1fff0400"} == {"on_byte", "on_tick"}
    assert ("0x1fff0400" in handlers) == (other != "0")
    assert broken(check_one(tmp_path, "max_stack = 1000", built))

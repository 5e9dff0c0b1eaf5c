"""`why`: through the code that calls, with lines, in the right space, for several names."""

import json

import pytest

import sizer
from tests.account.programs import ARM, SMALL, busy
from tests.builds import built, referrers, rust, thumb
from tests.cli import run
from tests.paths import FIRMWARE, elf


def test_a_crate_is_reached_through_its_code_and_not_through_a_nearer_scrap(tmp_path):
    """Of identical functions one is kept, so the nearest may only carry the crate's name."""
    main, serve = rust("app::main"), rust("app::serve")
    tiny, parse, scan = (rust(f"json::{name}") for name in ("tiny", "parse", "scan"))
    functions = {main: [tiny, serve], serve: [parse], tiny: [], parse: [scan], scan: [1, 2, 3]}
    found = sizer.why(thumb(tmp_path, functions), "json")
    assert [link.name for link in found.chain] == ["app::main", "app::serve", "json::parse"]
    assert [each.target for each in found.through] == ["json::parse", "json::tiny"]


def test_each_step_has_the_line_of_the_next_call():
    *_, serve, resolve, _ = sizer.why(built("m4-leak"), "opcodes").chain
    for link, callee in ((serve, "resolve"), (resolve, "float_code")):
        file, _, number = link.at.rpartition(":")
        assert callee in (FIRMWARE / "rust" / file).read_text().splitlines()[int(number) - 1]


@pytest.fixture
def firmware(project):
    project.write(
        "main.c",
        f"""
        {busy("shared", 20)}
        __attribute__((noinline)) unsigned left(unsigned x) {{ return shared(x) + 1; }}
        __attribute__((noinline)) unsigned right(unsigned x) {{ return shared(x) * 3; }}
        volatile unsigned char buffer[3000];
        int main(void) {{ return left(buffer[7]) + right(buffer[9]); }}
        """,
    )
    project.build("head", "main.c")
    return project.folder / "head.elf"


def test_a_variable_is_found_in_ram_unless_flash_is_asked_for(firmware):
    found = sizer.why(firmware, "buffer")
    assert (found.space, found.ram, found.chain[-2].at) == ("ram", 3000, "main.c:5")
    assert "takes 0 B of flash" in run("why", firmware, "buffer", "--space", "flash").stdout


def test_several_names_keep_more_together_than_each_alone(project, firmware):
    sizes = project.sizes()
    each = json.loads(run("why", firmware, "left", "right", "--format", "json").stdout)
    assert [(a["name"], a["retained"]) for a in each["answers"]] == [
        ("left", sizes["left"]),
        ("right", sizes["right"]),
    ]
    assert each["retained"] == sizes["left"] + sizes["right"] + sizes["shared"]
    assert json.loads(run("why", firmware, "left", "--format", "json").stdout) == each["answers"][0]


def test_a_name_is_needed_and_each_must_exist():
    assert run("why", elf("m4-base")).returncode == 2
    done = run("why", elf("m4-base"), "opcodes", "opcdoes")
    assert (done.returncode, 'Did you mean "opcodes' in done.stderr) == (2, True)


def test_an_array_that_a_loop_enters_early_has_its_user(project):
    project.write(
        "main.c",
        """
        volatile char before[500], pool[96], after[500];
        int main(void) {
            __asm__ volatile("ldr r0, =pool - 48" ::: "r0");
            return before[0] + after[0];
        }
        """,
    )
    project.build("head", "main.c")
    assert referrers(sizer.why(project.folder / "head.elf", "pool")) == ("main",)


def test_the_unused_rest_of_an_object_goes_with_it(project):
    project.write("text.c", f"{busy('big', 30)}\nint unused(int x) {{ return big(x) + 1; }}")
    project.write("main.c", "unsigned big(unsigned);\nint main(void) { return big(3); }")
    project.build("head", "main.c text.c", "-Os -g")
    sizes = project.sizes()
    assert sizer.why(project.folder / "head.elf", "big").retained == sizes["big"] + sizes["unused"]


def test_a_function_keeps_its_buffer_in_ram(project):
    project.write(
        "main.c",
        """
        volatile char samples[700];
        __attribute__((noipa)) int sample(void) { return samples[3]; }
        int main(void) { return sample() + 1; }
        """,
    )
    project.build("head", "main.c")
    assert "In RAM it keeps 700 B." in " ".join(
        run("why", project.folder / "head.elf", "sample").stdout.split()
    )


DOUBLES = """
    #include <math.h>
    volatile double a, b;
    __attribute__((noipa)) void tilt(void) {
    -   a = atan(b);
    }
    int main(void) {
        tilt();
    -   b = a + 1;
    }
    """


def test_the_cuts_are_lines_of_the_user_and_removing_them_frees_it(project):
    project.write("main.c", DOUBLES)
    project.pair("main.c -lm")
    found = sizer.why(project.folder / "base.elf", "__aeabi_dadd")
    assert "atan" in referrers(found)
    assert {(each.source, each.at) for each in found.cuts} == {
        ("tilt", project.line("main.c", "atan(b)", "base")),
        ("main", project.line("main.c", "a + 1", "base")),
    }
    assert found.held_by == ()
    assert "__aeabi_dadd" in project.sizes("base").keys() - project.sizes("head")
    shown = run("why", project.folder / "base.elf", "__aeabi_dadd").stdout
    assert "cut these 2 references" in shown and "tilt → atan" in shown


def test_no_cut_is_promised_for_what_a_librarys_handler_needs(project):
    (project.folder / "vendor").mkdir()
    project.write(
        "vendor/uart.c",
        f"""
        {busy("checksum")}
        volatile unsigned received;
        void uart_irq(void) {{ received = checksum(received); }}
        """,
    )
    project.write("main.c", "unsigned checksum(unsigned);\nint main(void) { return checksum(1); }")
    project.save("head")
    (project.folder / "start.c").rename(project.folder / "vendor/start.c")
    project.write("start.c", '#include "vendor/start.c"')
    project.build("head", "main.c vendor/uart.c")
    found = sizer.why(project.folder / "head.elf", "checksum")
    assert found.held_by == ("uart_irq",)
    shown = run("why", project.folder / "head.elf", "checksum").stdout
    assert "To free it" not in shown and "also reached from uart_irq" in shown


def test_the_start_up_code_of_the_c_library_does_not_keep_the_program(project):
    project.write("main.c", f"{busy('work', 40)}\nint main(void) {{ return work(1); }}")
    project.save("head")
    project.run(f"gcc {ARM[1]} {SMALL} -Wl,--gc-sections,-Map=head.map main.c -o head.elf")
    rows = sizer.why(project.folder / "head.elf", "libc").rows
    assert {"main", "work"}.isdisjoint(symbol.name for row in rows for symbol in row.rows)


def test_no_cut_frees_the_heap_that_the_script_sets_aside(project):
    script = project.folder / "board.ld"
    heap = "._user_heap_stack (NOLOAD) : { heap_start = .; . += 4096; } > RAM\n  end ="
    script.write_text(script.read_text().replace("end = bss_end", f"{heap} bss_end"))
    project.write(
        "main.c",
        """
        extern char heap_start[];
        __attribute__((noipa)) char *grow(void) { return heap_start; }
        int main(void) { return *grow(); }
        """,
    )
    project.build("head", "main.c")
    assert sizer.load(project.folder / "head.elf").ram == 4096
    assert sizer.why(project.folder / "head.elf", "grow").retained_other == 0


def test_no_cut_is_promised_for_what_a_link_option_asks_for(project):
    project.write("main.c", '#include <stdio.h>\nint main(void) { return printf("%d", 3); }')
    project.build("head", "main.c --specs=nano.specs -u _printf_float")
    assert "_printf_float" in sizer.why(project.folder / "head.elf", "_dtoa_r").held_by

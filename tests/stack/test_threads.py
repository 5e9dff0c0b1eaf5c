"""The threads of an RTOS, found from what reaches its API. The kernels here are stand-ins."""

import json

import pytest

import sizer
from tests.cli import run
from tests.gate.helpers import broken, check_one

SWITCH = 36 + 36  # what a Cortex-M3 pushes for an interrupt, and a port for a switch of threads
ENTRIES = """
typedef void (*entry)(void *);
FN void sensor(void *_) { for (;;) { LOCALS(400); } }
FN void radio(void *_) { for (;;) { LOCALS(800); } }
"""
FREERTOS = f"""{ENTRIES}
FN int xTaskCreate(entry run, const char *name, int words, void *argument, int priority) {{
    HIDE((int (*)(void))run);
    return PORT = words + *name + priority;
}}
"""
ZEPHYR = f"""{ENTRIES}
FN void z_cstart(void) {{ PORT = 0; }}
FN void z_setup_new_thread(void *thread, void *stack, int bytes, entry run, void *p1, void *p2,
                           void *p3, int priority, int options, const char *name) {{
    HIDE((int (*)(void))run);
    PORT = bytes + *name;
}}
"""
WAYS = {
    "directly": """
        FN int main(void) {
            xTaskCreate(sensor, "sensor", 128, 0, 1);
            return xTaskCreate(radio, "radio", 256, 0, 2) + 1;
        }""",
    "through a wrapper": """
        FN void spawn(int bytes, const char *name, entry run) {
            PORT = xTaskCreate(run, name, bytes / 4u, 0, 1);
        }
        FN int main(void) { spawn(512, "sensor", sensor); spawn(1024, "radio", radio); return 0; }
    """,
    "from a constant table": """
        const struct { const char *name; entry run; int words; } tasks[] = {
            {"sensor", sensor, 128}, {"radio", radio, 256}};
        FN int main(void) {
            for (int n = 0; n < PORT; n++)
                xTaskCreate(tasks[n].run, tasks[n].name, tasks[n].words, 0, 1);
            return 0;
        }""",
    "with a struct of attributes": """
        struct attributes { const char *name; int bits, block, block_size, stack, stack_size; };
        FN int osThreadNew(entry run, void *argument, const struct attributes *with) {
            return xTaskCreate(run, with->name, with->stack_size / 4u, argument, 1) + 1;
        }
        const struct attributes of_sensor = {"sensor", .stack_size = 512};
        FN int main(void) {
            struct attributes of_radio;
            of_radio.name = "radio";
            of_radio.stack_size = 1024;
            return osThreadNew(sensor, 0, &of_sensor) + osThreadNew(radio, 0, &of_radio);
        }""",
}


def threads_of(stack):
    return {each.entry: (each.name, each.depth, each.available) for each in stack.threads}


@pytest.mark.parametrize("way", WAYS)
def test_each_thread_is_found_with_its_size(compiled, way):
    stack = sizer.stack(compiled(FREERTOS + WAYS[way]))
    assert threads_of(stack) == {
        "sensor": ("sensor", 400 + SWITCH, 512),
        "radio": ("radio", 800 + SWITCH, 1024),
    }
    assert stack.holes == ()
    assert [each.entry for each in stack.threads] == ["sensor", "radio"]  # the fullest first


def test_a_thread_that_overflows_fails_without_a_line_about_it(compiled, tmp_path):
    built = compiled(FREERTOS + WAYS["directly"].replace("256", "199"))
    (verdict,) = broken(check_one(tmp_path, "", built))
    assert (verdict.rule, verdict.subject, verdict.limit) == ("stack", "radio", 796)


def test_headroom_holds_for_each_thread(compiled, tmp_path):
    built, room = compiled(FREERTOS + WAYS["directly"]), 512 - 400 - SWITCH
    assert check_one(tmp_path, f"min_stack_headroom = {room}", built).ok
    (verdict,) = broken(check_one(tmp_path, f"min_stack_headroom = {room + 1}", built))
    assert (verdict.subject, verdict.excess) == ("sensor", 1)


@pytest.mark.parametrize(
    ("arguments", "line"),
    [('sensor, "sensor", PORT', "stack.threads.sensor"), ('(entry)HIDDEN, "x", 128', "threads.")],
    ids=["size", "entry"],
)
def test_what_is_not_known_of_a_thread_stops_a_pass(compiled, tmp_path, arguments, line):
    main = f"FN int main(void) {{ return xTaskCreate({arguments}, 0, 1) + 1; }}"
    built = compiled(FREERTOS + main)
    assert line in check_one(tmp_path, "min_stack_headroom = 1", built).error
    (hole,) = (each for each in sizer.stack(built).holes if each.kind == "threads")
    assert hole.at.startswith("fw.c:")


def test_a_stated_size_must_be_the_one_in_the_file(compiled, tmp_path):
    built = compiled(FREERTOS + WAYS["directly"])
    assert check_one(tmp_path, "stack.threads.radio = 1024", built).ok
    assert "1,024 B" in check_one(tmp_path, "stack.threads.radio = 4096", built).error


def test_an_entry_is_not_a_target_of_other_calls(compiled):
    main = """
    FN int hook(void) { LOCALS(40); return 0; }
    FN int main(void) { HIDE(hook); xTaskCreate(radio, "radio", 256, 0, 1); return HIDDEN() + 1; }
    """
    assert sizer.stack(compiled(FREERTOS + main)).start.path[-1].name == "hook"


@pytest.mark.parametrize("threads", [{"sensor": 512, "radio": 1024}, {}])
def test_zephyrs_static_threads_are_those_of_its_records(compiled, threads):
    """What follows the records looks like one, and has their address if there are none."""
    records = "".join(
        rf"_k_thread_data_{name}: .word 0, 0, {size}, {name}; .size _k_thread_data_{name}, 16\n"
        for name, size in threads.items()
    )
    source = rf"""{ZEPHYR}
    struct record {{ void *thread, *stack; int bytes; entry run; }};
    __asm__(".section .rodata.threads, \"a\"; .align 2; _static_thread_data_list_start:\n"
            "{records} _static_thread_data_list_end: .word 0, 0, 64, z_cstart; .text");
    extern const struct record _static_thread_data_list_start[], _static_thread_data_list_end[];
    FN int main(void) {{
        const struct record *each = _static_thread_data_list_start;
        for (; each < _static_thread_data_list_end; each++)
            z_setup_new_thread(0, 0, each->bytes, each->run, 0, 0, 0, 0, 0, "");
        return 0;
    }}"""
    stack = sizer.stack(compiled(source))
    assert {each.entry: each.available for each in stack.threads} == threads


def test_a_diff_shows_each_threads_depth_against_the_base(compiled):
    source = FREERTOS + WAYS["directly"]
    base, head = compiled(source, "base"), compiled(source.replace("(800)", "(1200)"))
    threads = json.loads(run("diff", base, head, "--format", "json").stdout)["stack"]["threads"]
    assert "radio" in json.dumps(threads)
    assert "1,272" in run("diff", base, head).stdout

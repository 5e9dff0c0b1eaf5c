"""The threads of an RTOS, found from what reaches its API. The kernels here are stand-ins."""

import json

import pytest

import sizer
from tests.cli import run
from tests.gate.helpers import broken, check_one

# What a Cortex-M3 pushes for an interrupt, a port for a switch of threads, and what FreeRTOS skips
# when it aligns the top of the stack.
SWITCH = 36 + 36 + 8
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
    assert "threads" not in [hole.kind for hole in stack.holes]


def test_a_diff_shows_each_threads_depth_and_room_against_the_base(compiled):
    """56 B are little, but they are over a tenth of the sensor's stack."""
    source = FREERTOS + WAYS["directly"]
    pair = compiled(source, "base"), compiled(source.replace("(400)", "(456)"))
    threads = json.loads(run("diff", *pair, "--format", "json").stdout)["stack"]["threads"]
    assert [(each["entry"], each["base"], each["head"]) for each in threads] == [
        ("sensor", 400 + SWITCH, 456 + SWITCH),
        ("radio", 800 + SWITCH, 800 + SWITCH),
    ]
    rows = [" ".join(line.split()) for line in run("diff", *pair).stdout.splitlines()]
    assert "sensor 480 536 +56 B 512 24 too much" in rows
    assert "radio 880 880 1,024 144" in rows


def test_a_diff_keeps_threads_of_one_entry_apart(compiled):
    main = """FN int main(void) {
        return xTaskCreate(radio, 0, 256, 0, 1) + xTaskCreate(radio, 0, %d, 0, 1); }"""
    pair = compiled(FREERTOS + main % 512, "base"), compiled(FREERTOS + main % 128)
    sizes = [(each.base_available, each.available) for each in sizer.diff(*pair).stack.threads]
    assert sizes == [(2048, 512), (1024, 1024)]


def test_a_budget_can_state_that_a_switch_of_stacks_starts_no_thread(compiled, tmp_path):
    built = compiled('FN int main(void) { asm volatile("msr psp, %0" :: "r"(PORT)); return 0; }')
    assert "stack.threads" in check_one(tmp_path, "max_stack = 1000", built).error
    assert check_one(tmp_path, "max_stack = 1000\nstack.threads = {}", built).ok


LINKED_WHOLE = """
typedef void (*entry)(void *);
#define KEEP __attribute__((used))
static void sensor(void *_) { for (;;) { LOCALS(400); } }
static void radio(void *_) { for (;;) { LOCALS(800); } }
KEEP void vTaskSwitchContext(void) { PORT = 0; }
KEEP void PendSV(void) { asm volatile("msr psp, %%0" :: "r"(PORT)); }
static %s void prvInitialiseNewTask(entry run, const char *name, int words, int priority) {
    HIDE((int (*)(void))run);
    PORT = words + priority;
}
static %s void xTaskCreate(entry run, const char *name, int words, void *argument, int priority) {
    prvInitialiseNewTask(run, name, words, priority);
}
FN int main(void) { xTaskCreate(sensor, "a", 128, 0, 1); xTaskCreate(radio, "b", 256, 0, 1); }
VECTORS([14] = PendSV);
"""
APART, INLINED = "__attribute__((noinline))", "inline __attribute__((always_inline))"


@pytest.mark.parametrize("kept", [(INLINED, APART), (APART, INLINED)])
def test_threads_are_found_in_a_clone(compiled, kept):
    """As with LTO, the compiler drops the name, so that the size moves to another register."""
    stack = sizer.stack(compiled(LINKED_WHOLE % kept, "fw", "-O2"))
    assert {each.entry: each.available for each in stack.threads} == {"sensor": 512, "radio": 1024}
    assert stack.holes == ()
    without_dwarf = sizer.stack(compiled(LINKED_WHOLE % kept, "fw", "-O2", "-g0"))
    assert "threads" in [hole.kind for hole in without_dwarf.holes]


def test_a_thread_that_is_made_by_inlined_code_alone_is_found_or_a_hole(compiled):
    """The compiler leaves a constant entry out of the DWARF, and tells one that is passed on."""
    source = LINKED_WHOLE % (INLINED, INLINED)
    assert "threads" in [hole.kind for hole in sizer.stack(compiled(source, "fw", "-O2")).holes]
    source = (
        source[: source.index("FN int main")]
        + """
        FN void spawn(entry run) { xTaskCreate(run, "a", 256, 0, 1); }
        FN int main(void) { spawn(sensor); spawn(radio); return 0; }"""
    )
    stack = sizer.stack(compiled(source, "fw", "-O2"))
    assert {each.entry: each.available for each in stack.threads} == {"sensor": 1024, "radio": 1024}


def test_a_thread_is_made_at_the_line_that_calls_a_headers_wrapper(compiled, tmp_path):
    (tmp_path / "os.h").write_text(
        'static inline void start(entry run) { PORT = xTaskCreate(run, "x", 256, 0, 1); }'
    )
    main = '#include "os.h"\n#line 70 "app.c"\nFN int main(void) { start(radio); return 0; }'
    (thread,) = sizer.stack(compiled(FREERTOS + main)).threads
    assert thread.at == "app.c:70"


LOGGING = """
volatile int panic_mode;
FN void z_impl_log_process(void) { LOCALS(304); }
FN void z_log_msg_post_finalize(void) { if (panic_mode) z_impl_log_process(); }
FN void z_impl_log_panic(void) { panic_mode = 1; }
FN void k_sys_fatal_error_handler(void) { z_impl_log_panic(); z_log_msg_post_finalize(); %s; }
FN void logger(void *_) { z_log_msg_post_finalize(); }
FN int main(void) { z_setup_new_thread(0, 0, 512, logger, 0, 0, 0, 0, 0, "log"); %s; return 0; }
VECTORS(0, k_sys_fatal_error_handler);
"""


@pytest.mark.parametrize(
    ("after_crash", "in_main", "taken"),
    [("for (;;)", "", 0), ("", "", 304), ("for (;;)", "z_impl_log_panic()", 304)],
)
def test_a_zephyr_thread_puts_out_its_log_only_if_it_can_run_after_a_panic(
    compiled, after_crash, in_main, taken
):
    stack = sizer.stack(compiled(ZEPHYR + LOGGING % (after_crash, in_main)))
    assert stack.threads[0].root.depth == taken
    assert stack.interrupts.bytes >= 304 + 36


@pytest.mark.parametrize(("normally", "taken"), [("mpsc_pbuf_alloc()", 0), ("", 600)])
def test_the_shells_log_backend_prints_only_after_a_panic_if_it_has_a_buffer(
    compiled, normally, taken
):
    backend = f"""
    FN void mpsc_pbuf_alloc(void) {{ PORT = 1; }}
    FN void z_shell_cmd_line_erase(void) {{ LOCALS(600); }}
    FN void process(void) {{ if (PORT) z_shell_cmd_line_erase(); else {normally}; }}
    """
    source = LOGGING.replace("LOCALS(304)", "process()").replace(
        "(void *_) { z_log_msg_post_finalize", "(void *_) { z_impl_log_process"
    )
    stack = sizer.stack(compiled(ZEPHYR + backend + source % ("for (;;)", "")))
    assert stack.threads[0].root.depth == taken
    assert stack.interrupts.bytes >= 600 + 36


def test_only_one_of_zephyrs_handlers_reports_a_failed_assertion(compiled):
    source = """
    FN void assert_print(void) { LOCALS(1000); }
    FN void first(void) { if (PORT) assert_print(); }
    FN void second(void) { if (PORT > 1) assert_print(); }
    FN void fault(void) { for (;;); }
    FN int main(void) { return *(volatile char *)0xE000E400 = 64; }
    VECTORS(0, fault, [16] = first, second);
    """
    assert sizer.stack(compiled(source)).interrupts.bytes > 2000
    assert 1000 < sizer.stack(compiled(ZEPHYR + source)).interrupts.bytes < 1200


def test_zephyrs_stack_for_handlers_is_that_of_one_core(compiled):
    source = """
    char z_interrupt_stacks[2][2048];
    asm(".global CONFIG_ISR_STACK_SIZE; .equ CONFIG_ISR_STACK_SIZE, 2048");
    FN int main(void) { return 0; }
    """
    assert sizer.stack(compiled(ZEPHYR + source)).available == 2048


def test_an_esp_rtos_thread_takes_the_handlers_and_main_the_idle_hook(assembled):
    wrapper, idle = (
        f"_ZN8esp_rtos4task{n}17h0123456789abcdefE" for n in ("12task_wrapper", "9idle_hook")
    )
    source = f"""
        .option arch, +zicsr
        function Reset
            la sp, _top; la t0, swint_handler_trampoline; csrw mtvec, t0
            la t0, {idle}; sw t0, 0(tp)
            la a2, worker; li a7, 1024; call esp_rtos_task_create
        1:  j 1b
        function esp_rtos_task_create
            la t0, {wrapper}; sw t0, 0(tp); sw a2, 4(tp); sw a7, 8(tp); ret
        function {wrapper}
            addi sp, sp, -16; jalr a0
        1:  j 1b
        function {idle}
            addi sp, sp, -32
        1:  j 1b
        function worker
            addi sp, sp, -512
        1:  j 1b
        .align 2
        function swint_handler_trampoline
            addi sp, sp, -80; addi sp, sp, 80; lw sp, 120(tp); lw t1, 124(tp); csrw mepc, t1; mret
    """
    stack = sizer.stack(assembled("rv32", source))
    assert threads_of(stack) == {"worker": (None, 16 + 512 + 80, 1024)}
    assert (stack.depth, stack.holes) == (32 + 80, ())


@pytest.mark.parametrize(("routine", "holes"), [("_isr_wrapper", []), ("on_trap", ["threads"])])
def test_a_label_in_a_ports_assembly_may_switch_stacks_too(assembled, routine, holes):
    source = f"""
        .option arch, +zicsr
        function Reset
            la sp, _top; la t0, {routine}; csrw mtvec, t0; call z_cstart
        1:  j 1b
        function z_cstart
            ret
        function z_setup_new_thread
            ret
        .align 2
        function {routine}
            addi sp, sp, -80; beqz a0, is_interrupt; nop
        is_interrupt:
            lw sp, 4(tp); mret
    """
    assert [hole.kind for hole in sizer.stack(assembled("rv32", source)).holes] == holes


@pytest.mark.parametrize(
    ("words", "line"), [(256, '\nmin_stack_headroom = "3%"'), (199, "\n# min_stack_headroom")]
)
def test_init_asks_for_no_more_headroom_than_each_thread_has(compiled, tmp_path, words, line):
    """The sensor has 32 B of its 512 B left, which is 6%."""
    compiled(FREERTOS + WAYS["directly"].replace("256", str(words)))
    said = run("init", tmp_path).stdout
    assert line in (tmp_path / "sizer.toml").read_text()
    assert ("The stack of radio may need" in said) == (words == 199)

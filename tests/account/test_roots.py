"""What a root keeps: handlers, constructors, kept sections, -u and exceptions."""

import pytest

from tests.account.programs import busy, share

IDLE = "volatile unsigned level;\nint main(void) { for (;;) level++; }"


@pytest.mark.parametrize("handler", ["uart_irq", "timer_irq"])
def test_a_handler_that_replaces_a_weak_default(project, handler):
    """One default is an alias, and the other an empty function of the same name."""
    project.write("main.c", IDLE)
    project.write(
        "irq.c",
        f"""
        extern volatile unsigned level;
        {busy("decode", 40)}
        void {handler}(void) {{ level = decode(level); }}
        """,
    )
    first = project.pair("main.c", "main.c irq.c").account()[0]
    assert (first.reason, first.name, first.at) == ("forced", handler, "irq.c:3")
    assert first.kept_by == "vector table"
    assert first.bytes == project.sizes()[handler] + project.sizes()["decode"]


def test_a_further_constructor(project):
    project.write(
        "main.c",
        f"""
        {busy("settle", 40)}
        volatile unsigned level;
        __attribute__((constructor)) static void first(void) {{ level = 1; }}
        +__attribute__((constructor)) static void second(void) {{ level = settle(level); }}
        int main(void) {{ return level; }}
        """,
    )
    first = project.pair().account()[0]
    assert (first.reason, first.name, first.at) == ("forced", "second", "main.c:4")
    assert first.bytes == project.sizes()["second"] + project.sizes()["settle"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_entry_in_a_kept_section_is_not_put_down_to_the_code_that_walks_it(project, order):
    entry = '__attribute__((section(".commands"), used)) Command const'
    entries = [f"{entry} old_entry = old_command;", f"+{entry} new_entry = new_command;"][::order]
    project.write(
        "main.c",
        f"""
        typedef unsigned (*Command)(unsigned);
        extern Command const commands_start[], commands_end[];
        {busy("old_command", 3)}
        {busy("new_command", 40)}
        {entries[0]}
        {entries[1]}
        int main(void) {{ for (Command const *c = commands_start; c < commands_end; c++) (*c)(1); }}
        """,
    )
    first = project.pair().account()[0]
    assert (first.reason, first.name) == ("forced", "new_entry")
    assert first.kept_by == "kept section .commands"
    assert first.bytes == 4 + project.sizes()["new_command"]


def test_a_symbol_that_the_link_asks_for(project):
    project.write("main.c", f"{IDLE}\n{busy('self_test', 40)}")
    rows = project.pair("main.c", "main.c -u self_test").account()
    assert (rows[0].reason, rows[0].name, rows[0].at) == ("forced", "self_test", "main.c:3")


@pytest.mark.parametrize("dwarf", [True, False])
def test_float_printf_is_forced_although_old_code_now_refers_to_it(project, dwarf):
    project.write(
        "main.c",
        """
        #include <stdio.h>
        char line[9];
        int main(void) { return snprintf(line, 9, "%d", line[0]); }
        """,
    )
    inputs = "main.c --specs=nano.specs"
    rows = project.pair(inputs, f"{inputs} -u _printf_float").account(dwarf=dwarf)
    assert (rows[0].reason, rows[0].name) == ("forced", "_printf_float")
    assert share(rows) > 0.97


def test_exceptions_keep_the_unwinder_although_clean_up_code_calls_it(project):
    project.write("port.cpp", "volatile int level;\nvoid drive(int value) { level = value; }")
    project.write(
        "main.cpp",
        """
        void drive(int value);
        struct Lock { ~Lock() { drive(0); } };
        int main() { for (;;) { Lock lock; drive(1); } }
        """,
    )
    inputs = "main.cpp port.cpp --specs=nano.specs"
    rows = project.pair(f"{inputs} -fno-exceptions", inputs).account()
    assert (rows[0].reason, rows[0].kept_by) == ("forced", "exceptions")
    assert share(rows) > 0.9

"""What new references pull in, and what is only changed."""

import pytest

from tests.account.programs import ARM, SMALL, busy, references, share

WITH_AND_WITHOUT_DWARF = pytest.mark.parametrize("dwarf", [True, False])


def test_two_callers_of_one_library_share_a_row(project):
    project.write(
        "main.c",
        """
        #include <stdio.h>
        char line[40]; volatile int ticks;
        __attribute__((noinline)) void up(void) {
        +   snprintf(line, sizeof line, "up %d", ticks);
            ticks++; }
        __attribute__((noinline)) void down(void) {
        +   sprintf(line, "down %d", ticks);
            ticks--; }
        int main(void) { up(); down(); return line[ticks]; }
        """,
    )
    rows = project.pair("main.c --specs=nano.specs").account()
    assert rows[0].reason == "pulled-in"
    assert share(rows) > 0.95
    assert references(rows[0]) == {
        ("up", "snprintf", project.line("main.c", "up %d")),
        ("down", "sprintf", project.line("main.c", "down %d")),
    }


def test_growth_and_shrinkage_each_have_their_rows(project):
    project.write(
        "main.c",
        f"""
        {busy("old_filter", 30)}
        {busy("new_filter", 20)}
        {busy("checksum", 10)}
        volatile unsigned level;
        int main(void) {{
        -   level = old_filter(level);
        +   level = new_filter(level);
            level++;
        +   level = checksum(level);
        }}
        """,
    )
    rows = project.pair().account()
    before, after = project.sizes("base"), project.sizes("head")
    assert [(row.reason, row.name, row.bytes, row.at) for row in rows[:3]] == [
        ("dropped", "old_filter", -before["old_filter"], "main.c:6"),
        ("pulled-in", "new_filter", after["new_filter"], "main.c:6"),
        ("pulled-in", "checksum", after["checksum"], "main.c:8"),
    ]


@WITH_AND_WITHOUT_DWARF
def test_an_object_linked_whole_counts_with_the_call_that_needs_it(project, dwarf):
    project.write(
        "text.c",
        f"""
        {busy("helper", 40, "static __attribute__((noinline))")}
        const char *unused(unsigned x) {{ return helper(x) ? "some text" : "other text"; }}
        int is_digit(int c) {{ return c >= '0' && c <= '9'; }}
        """,
    )
    project.write(
        "main.c",
        """
        int is_digit(int); volatile int key;
        int main(void) {
        +   key = is_digit(key);
            return key; }
        """,
    )
    rows = project.pair("main.c text.c", options="-Os -g").account(dwarf=dwarf)
    assert references(rows[0]) == {("main", "is_digit", "main.c:3" if dwarf else None)}
    assert rows[0].bytes >= sum(project.sizes()[name] for name in ("helper", "unused", "is_digit"))
    assert all(row.reason in ("changed", "padding") for row in rows[1:])


@WITH_AND_WITHOUT_DWARF
def test_a_function_that_moves_out_of_line_is_not_new(project, dwarf):
    steps = "x = leaf(x) * 77777 + 1; x = twig(x) ^ x >> 7; " * 6
    project.write(
        "main.c",
        f"""
        {busy("leaf", 2)}
        {busy("twig", 2)}
        +__attribute__((noinline))
        static unsigned mix(unsigned x) {{ {steps} return x; }}
        volatile unsigned level;
        int main(void) {{ level = mix(level); }}
        """,
    )
    rows = project.pair().account(dwarf=dwarf)
    assert "mix" in project.sizes("head").keys() - project.sizes("base").keys()
    assert {row.reason for row in rows} <= {"changed", "padding"}
    assert all(abs(row.bytes) < project.sizes()["mix"] / 4 for row in rows)


def test_a_new_call_that_was_inlined_is_still_the_reference(project):
    project.write(
        "main.c",
        """
        static const unsigned char curve[512] = {1, 2, 3};
        static inline unsigned correct(unsigned x) { return curve[x % 512]; }
        volatile unsigned level;
        static void render(void) {
            level += 3;
        +   level = correct(level);
        }
        int main(void) { render(); }
        """,
    )
    first = project.pair().account()[0]
    assert "render" not in project.sizes()
    assert (first.reason, first.name, first.at) == ("pulled-in", "correct", "main.c:6")
    assert references(first) == {("render", "correct", "main.c:6")}
    assert 512 < first.bytes < 540


def test_a_second_inlined_call_is_told_from_the_first(project):
    project.write(
        "main.c",
        f"""
        {busy("mix", 12, "static inline __attribute__((always_inline))")}
        volatile unsigned a, b;
        int main(void) {{
            a = 1;
        +   b = mix(b);
            b += 5;
            a = mix(a);
        }}
        """,
    )
    first = project.pair().account()[0]
    assert (first.reason, references(first)) == ("pulled-in", {("main", "mix", "main.c:5")})


def test_a_changed_row_has_the_edited_line(project):
    grow = "level = level / 7 * level + level % 11 * level;"
    project.write(
        "main.c",
        f"""
        +// Every line below moves.
        volatile unsigned level;
        -const char table[100] = {{1}};
        +const char table[900] = {{1}};
        int main(void) {{
            level = level * 3 + table[level];
            level ^= level >> 3;
        +   {grow}
            level = level * 5 + 2;
            return level;
        }}
        """,
    )
    rows = project.pair().account()
    growth = project.sizes("head")["main"] - project.sizes("base")["main"]
    assert [(row.reason, row.name, row.bytes, row.at) for row in rows[:2]] == [
        ("changed", "table", 800, project.line("main.c", "[900]")),
        ("changed", "main", growth, project.line("main.c", grow)),
    ]


@pytest.mark.parametrize("options", [SMALL, "-Os -g"])
def test_a_new_buffer_is_pulled_in_by_its_user_alone(project, options):
    """Start-up code holds the address of .bss, and without sections gcc uses one for them all."""
    project.write(
        "main.c",
        """
        static volatile unsigned char position;
        +static volatile unsigned char frame[2048];
        __attribute__((noinline)) void draw(void) {
        +   frame[position * 8] = position;
            position++;
        }
        int main(void) { for (;;) draw(); }
        """,
    )
    first = project.pair(options=options).account("ram")[0]
    assert (first.reason, first.name, first.bytes) == ("pulled-in", "frame", 2048)
    assert {(t.source, t.target) for t in first.through} == {("draw", "frame")}


def test_a_constructor_of_an_archive_member_comes_with_the_call(project):
    project.write(
        "driver.c",
        f"""
        {busy("calibrate", 40)}
        unsigned trim;
        __attribute__((constructor)) static void set_up(void) {{ trim = calibrate(trim); }}
        unsigned measure(void) {{ return trim; }}
        """,
    )
    project.write(
        "main.c",
        """
        unsigned measure(void); volatile unsigned level;
        int main(void) {
        +   level = measure();
            return level; }
        """,
    )
    project.save("head")
    project.run(f"gcc {ARM[1]} {SMALL} -c driver.c")
    project.run("ar rc libdriver.a driver.o")
    rows = project.pair("main.c libdriver.a").account()
    assert (rows[0].reason, references(rows[0])) == ("pulled-in", {("main", "measure", "main.c:3")})
    assert rows[0].bytes > project.sizes()["calibrate"]

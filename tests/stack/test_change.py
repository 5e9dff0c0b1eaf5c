"""What `diff` says of the stack."""

import json
import textwrap

import pytest

import sizer
from scripts.stack.emulator import RAM_SIZE
from tests.cli import run

DEEP = "FN int deep(void) { LOCALS(900); return PORT; }"
# Lines that start with - are only in the base, and those with + only in the head.
MENTIONED = {
    "a frame grows": """
        -FN int work(void) { LOCALS(40); return PORT; }
        +FN int work(void) { LOCALS(400); return PORT; }
        int main(void) { return work() + 1; }
    """,
    "small frames add up": """
        FN int c(void) { LOCALS(100); return PORT; }
        FN int b(void) { LOCALS(100); return c() + 1; }
        FN int a(void) { LOCALS(100); return b() + 1; }
        -int main(void) { return PORT; }
        +int main(void) { return a() + 1; }
    """,
    "a handler calls what main has called": f"""
        {DEEP}
        -FN void tick(void) {{ PORT = 1; }}
        +FN void tick(void) {{ PORT = deep(); }}
        int main(void) {{ return deep() + 1; }}
        VECTORS(tick);
    """,
    "a function becomes a handler": f"""
        {DEEP}
        FN void tick(void) {{ PORT = deep(); }}
        int main(void) {{ tick(); return 1; }}
        -VECTORS(0);
        +VECTORS(tick);
    """,
    "a new callback calls what is there": f"""
        {DEEP}
        FN int idle(void) {{ return PORT; }}
        +FN int busy(void) {{ return deep() + 1; }}
        -int (*const hooks[])(void) = {{idle, idle}};
        +int (*const hooks[])(void) = {{idle, busy}};
        FN int run(void) {{ LOCALS(700); return hooks[PORT]() + 1; }}
        int main(void) {{ return run() + deep(); }}
    """,
    "a new call goes through a pointer": f"""
        {DEEP}
        int (*volatile hook)(void) = deep;
        -FN int run(void) {{ LOCALS(200); return PORT; }}
        +FN int run(void) {{ LOCALS(200); return hook() + 1; }}
        int main(void) {{ return run() + 1; }}
    """,
    "a new call reaches one through a pointer": f"""
        {DEEP}
        int (*volatile hook)(void) = deep;
        FN int notify(void) {{ return hook(); }}
        -FN int run(void) {{ LOCALS(700); return PORT; }}
        +FN int run(void) {{ LOCALS(700); return notify() + 1; }}
        int main(void) {{ return run() + notify(); }}
    """,
    "a new handler calls through a pointer": f"""
        {DEEP}
        int (*volatile hook)(void) = deep;
        +FN void tick(void) {{ PORT = hook(); }}
        int main(void) {{ return hook() + 1; }}
        -VECTORS(0);
        +VECTORS(tick);
    """,
    "a frame that a register sets grows": r"""
        -#define SIZE "1000"
        +#define SIZE "3000"
        FN void work(void) { __asm__("movw r3, #" SIZE "\n sub sp, sp, r3\n add sp, r3" ::: "r3"); }
        int main(void) { work(); return 1; }
    """,
    "a buffer takes the room": f"""
        {DEEP}
        +char buffer[{RAM_SIZE} - 500];
        int main(void) {{ return deep() + 1; }}
    """,
    "one more task has the name of another": f"""
        {DEEP}
        FN static int first(void) __asm__("poll.1"), second(void) __asm__("poll.2");
        static int first(void) {{ return deep() + 1; }}
        +static int second(void) {{ return deep() + 2; }}
        int main(void) {{ return PORT; }}
        -VECTORS(first);
        +VECTORS(first, second);
    """,
}
QUIET = {
    "a constant changes": """
        -FN int main(void) { return PORT + 1; }
        +FN int main(void) { return PORT * 1000; }
    """,
    "a small function is added": """
        +FN int scale(void) { LOCALS(16); return PORT; }
        -FN int main(void) { return PORT; }
        +FN int main(void) { return scale() + 1; }
    """,
}


@pytest.fixture
def edited(compiled):
    def build(source):
        lines = textwrap.dedent(source).splitlines()
        for name, other in (("base", "+"), ("head", "-")):
            kept = (line.lstrip("+-") for line in lines if not line.startswith(other))
            yield compiled("\n".join(kept), name)

    return lambda source: list(build(source))


@pytest.mark.parametrize("edit", MENTIONED)
def test_a_change_is_mentioned(edited, edit):
    pair = edited(MENTIONED[edit])
    in_full = json.loads(sizer.to_json(sizer.diff(*pair)))["stack"]
    assert in_full is not None
    assert json.loads(run("diff", *pair, "-f", "json").stdout)["stack"] == in_full


def test_the_mention_has_the_frames_that_gcc_reports(compiled, tmp_path):
    source = "FN int work(void) {{ LOCALS({}); return PORT; }} int main(void) {{ return work(); }}"
    pair = [compiled(source.format(n), f"fw{n}", "-fstack-usage") for n in (40, 400)]
    usage = [next(tmp_path.glob(f"{elf.stem}.*su")).read_text() for elf in pair]
    by_gcc = [int(text.partition(":work\t")[2].split()[0]) for text in usage]
    (row,) = sizer.diff(*pair).stack.frames
    assert [row.name, row.base, row.head] == ["work", *by_gcc]
    line = next(each for each in usage[1].splitlines() if ":work\t" in each).split(":")[1]
    assert row.at == f"fw400.c:{line}"
    assert row.at in run("diff", *pair).stdout


def test_a_depth_is_not_complete_if_handlers_are_installed_at_run_time(edited):
    table = "void (*ram_vector_table[48])(void); FN void on_adc(void) { PORT = 2; }"
    plain = MENTIONED["a frame grows"]
    installing = f"        {table}" + plain.replace(
        "return work()", "ram_vector_table[20] = on_adc; return work()"
    )
    assert sizer.diff(*edited(plain)).stack.complete
    assert not sizer.diff(*edited(installing)).stack.complete


@pytest.mark.parametrize("edit", QUIET)
def test_an_edit_that_leaves_the_stack_alone_is_not_mentioned(edited, edit):
    pair = edited(QUIET[edit])
    assert sizer.diff(*pair).stack is None


@pytest.mark.parametrize(
    ("call", "words"), [("deep()", "can overflow"), ("HIDDEN()", "may overflow")]
)
def test_an_overflow_behind_a_guess_is_not_called_sure(edited, call, words):
    pair = edited(f"""
        -FN int deep(void) {{ LOCALS(40); return PORT; }}
        +FN int deep(void) {{ LOCALS({RAM_SIZE + 1000}); return PORT; }}
        int main(void) {{ HIDE(deep); return {call} + 1; }}
    """)
    assert f"The stack {words}" in run("diff", *pair).stdout

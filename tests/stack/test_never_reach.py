import pytest

from tests.gate.helpers import broken, check_one

SOURCE = """
#define RAM FN __attribute__((section(".data.fast"), long_call))
const int gains[64] = {1, 2, 3};
void (*volatile hook)(void);
FN void *malloc(unsigned size) { return (void *)PORT; }
FN void log_line(void) { PORT = (int)malloc(8); }
FN void fatal(void) { log_line(); for (;;) {} }
FN void idle(void) { PORT = 0; }
static inline void note(void) { idle(); }
RAM void clean(void) { HIDE((int (*)(void))idle); }
RAM void reads(void) { PORT = gains[PORT & 63]; }
RAM void guesses(void) { HIDDEN(); }
FN void on_tick(void) { note(); if (PORT) fatal(); %s }
FN int main(void) { clean(); reads(); guesses(); return 0; }
VECTORS([15] = on_tick);
"""


@pytest.fixture
def check(compiled, tmp_path):
    flags = ("-w", "-Wa,-W", "-Wl,--no-warn-rwx-segments")
    built = compiled(SOURCE % "", "fw", *flags)

    def run(entry, more="", edit=None):
        head, base = (compiled(SOURCE % edit, "edited", *flags), built) if edit else (built, None)
        return check_one(tmp_path, f"never_reach = [{{ {entry} }}]\n{more}", head, base)

    return run


def test_calls_and_reads_count_and_taking_an_address_does_not(check):
    assert broken(check('from = "clean", to = "flash"')) == []
    (verdict,) = broken(check('from = "reads", to = ".rodata"'))
    assert verdict.chain == ("reads", "gains")
    (verdict,) = broken(check('from = "interrupts", to = "heap"'))
    assert verdict.chain == ("on_tick", "fatal", "log_line", "malloc")
    assert broken(check('from = "interrupts", to = "heap", except = "fatal"')) == []


def test_a_pointer_may_lead_there_until_its_targets_are_stated(check):
    (verdict,) = broken(check('from = "guesses", to = ".text"'))
    assert "may reach" in verdict.message
    lines = 'stack.calls.guesses = ["clean"]\nstack.uncalled = ["idle", "guesses", "reads"]'
    assert broken(check('from = "guesses", to = ".text"', lines)) == []


def test_an_inlined_function_is_only_its_own_part_of_its_host(check):
    assert broken(check('from = "note", to = "heap"')) == []
    assert broken(check('from = "note", to = "idle"'))
    assert broken(check('from = "on_tick", to = "idle", except = "note"')) == []


def test_only_new_violations(check):
    entry = 'from = "on_tick", to = ["heap", "gains"], new_only = true'
    assert broken(check(entry, edit="PORT = 1;")) == []
    (verdict,) = broken(check(entry, edit="reads();"))
    assert verdict.chain[-1] == "gains"
    assert "needs a base" in check(entry).error


def test_a_misspelled_name_is_no_pass(check):
    for entry in (
        'from = "on_tik", to = "heap"',
        'from = "on_tick", to = ".txet"',
        'from = "on_tick", to = "maloc"',
    ):
        assert "has no such" in check(entry).error
    assert broken(check('from = "on_tick", to = "formatting"')) == []


def test_handlers_that_are_installed_at_run_time_are_no_pass(compiled, tmp_path):
    built = compiled("""
        void (*ram_vector_table[48])(void);
        FN void risky(void) { PORT = 1; }
        FN void on_adc(void) { risky(); PORT = 2; }
        FN void on_tick(void) { PORT = 3; }
        FN int main(void) { ram_vector_table[20] = on_adc; return PORT; }
        VECTORS([15] = on_tick);
    """)
    rule = 'never_reach = [{ from = "interrupts", to = "risky" }]\n'
    assert "installed at run time" in check_one(tmp_path, rule, built).error
    (verdict,) = broken(check_one(tmp_path, rule + "stack.interrupts = ['on_adc']", built))
    assert verdict.chain == ("on_adc", "risky")
    assert check_one(tmp_path, rule + "stack.interrupts = []", built).ok

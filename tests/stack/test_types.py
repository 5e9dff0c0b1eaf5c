"""Calls that DWARF's types narrow, each beside a program in which that would be wrong."""

import subprocess

import pytest

import sizer
from scripts.stack.emulator import LINKER_SCRIPT
from sizer.api.builds import measured

# Every object is published, so that following values alone cannot tell what a member holds.
COMMON = """
#define FN __attribute__((noinline, used))
#define PORT (*(volatile int *)0x40000000)
#define PUBLISH(object) (PORT = (int)&(object))
#define ANY(type) ((type *)PORT)
#define BODY(n) { PORT = n; }
struct timer { int due; void (*expired)(struct timer *); void (*stopped)(struct timer *); };
struct work { int flags; void (*run)(struct work *); };
FN void on_expiry(struct timer *t) BODY(1)
FN void on_stop(struct timer *t) BODY(2)
FN void on_work(struct work *w) BODY(3)
struct timer timer = {0, on_expiry, on_stop};
struct work work = {0, on_work};
FN void tick(struct timer *t) { t->expired(t); PORT = 0; }
FN void stop(struct timer *t) { t->stopped(t); PORT = 0; }
FN void drain(struct work *w) { w->run(w); PORT = 0; }
FN void more(void);
"""
START = """
extern char _top[];
FN void Reset(void) {
    PUBLISH(timer); PUBLISH(work);
    for (;;) { more(); tick(ANY(struct timer)); stop(ANY(struct timer)); drain(ANY(struct work)); }
}
#ifdef __arm__
__attribute__((section(".vectors"), used)) const void *const vectors[] = {_top, (void *)Reset};
#endif
"""
NOTHING_MORE = "FN void more(void) BODY(0)"
COMPILERS = {
    "gcc -Os": "arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -Os -g -fno-ipa-icf",
    "gcc -O0": "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -O0 -g",
    "DWARF 4": "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32 -O2 -gdwarf-4 -fno-ipa-icf",
    "clang": "clang --target=thumbv7m-none-eabi -fuse-ld=lld -O2 -gdwarf-5",
}


@pytest.fixture
def build(program, tmp_path):
    def run(source, compiler="gcc -Os", *more, name="fw.c"):
        command, *flags = COMPILERS[compiler].split()
        start = START if name == "fw.c" else f'extern "C" {{ {START} }}'
        (tmp_path / name).write_text(COMMON + source + start)
        (tmp_path / "fw.ld").write_text(LINKER_SCRIPT)
        arguments = [
            *flags,
            "-w",
            "-nostdlib",
            "-Wl,-e,Reset",
            "-Tfw.ld",
            name,
            *more,
            "-o",
            "fw.elf",
        ]
        subprocess.run([program(command), *arguments], cwd=tmp_path, check=True)
        return tmp_path / "fw.elf"

    return run


def through_pointers(elf):
    """For each function, the names of those that it may call through a pointer."""
    snapshot = measured(elf, calls=True)
    calls, found = snapshot.calls, {}
    names = [snapshot.items[item].name.partition("(")[0] for item in calls.items]
    for caller, callee in zip(calls.callers, calls.callees, strict=True):
        members = found.setdefault(names[caller], set())
        if callee >= calls.first_choice:
            members.update(names[n] for n in calls.choices[callee - calls.first_choice].members)
    return found


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_call_through_a_member_leads_to_what_that_member_is_given(build, compiler):
    source = """
FN void on_late(struct timer *t) BODY(4)
FN void set(struct timer *t, int a, int b, int c, int d, int e, int f, int g,
            void (*expired)(struct timer *)) { t->expired = expired; PORT = a+b+c+d+e+f+g; }
FN void more(void) { set(ANY(struct timer), PORT, PORT, PORT, PORT, PORT, PORT, PORT, on_late); }
"""
    found = through_pointers(build(source, compiler))
    assert found["tick"] == {"on_expiry", "on_late"}
    assert found["stop"] == {"on_stop"}
    assert found["drain"] == {"on_work"}


def test_without_dwarf_it_leads_to_every_function_that_has_escaped(build):
    found = through_pointers(build(NOTHING_MORE, "gcc -Os", "-g0"))
    assert found["tick"] == {"on_expiry", "on_stop", "on_work"}


CAST = "(void (*)(struct timer *))"
MEMCPY = """
#define MOVE asm volatile("" :: "r"(to), "r"(from) : "memory")
FN void *memcpy(void *to, const void *from, unsigned n) { MOVE; return to; }
FN void __aeabi_memcpy(void *to, const void *from, unsigned n) BODY(n + 1)
FN void __aeabi_memcpy4(void *to, const void *from, unsigned n) BODY(n + 2)
"""
INTO_EXPIRED = {
    "from another member": (
        "FN void more(void) { ANY(struct timer)->due = 0; move(ANY(struct timer)); }",
        "FN void move(struct timer *t) { t->expired = t->stopped; }",
        "on_stop",
    ),
    "cast from another type": (
        "FN void more(void) { move(ANY(struct timer), ANY(struct work)); }",
        f"FN void move(struct timer *t, struct work *w) {{ t->expired = {CAST}w->run; }}",
        "on_work",
    ),
    "cast in an initialiser": (
        "FN void more(void) { PUBLISH(other); }",
        f"struct timer other = {{0, {CAST}on_work}};",
        "on_work",
    ),
    "through void *": (
        "FN void more(void) { keep(ANY(struct box), ANY(struct work)); }",
        "struct box { void *any; };"
        "FN void keep(struct box *b, struct work *w) { b->any = (void *)w->run; }",
        "on_work",
    ),
    "through an integer": (
        "FN void more(void) { PUBLISH(numbers); }",
        "unsigned numbers[] = {0, (unsigned)on_work};",
        "on_work",
    ),
    "through a union": (
        "FN void more(void) { move(ANY(struct timer), ANY(union either)); PUBLISH(either); }",
        "union either { void (*a)(struct work *); void (*b)(struct timer *); } either = {on_work};"
        "FN void move(struct timer *t, union either *e) { t->expired = e->b; }",
        "on_work",
    ),
    "through a pointer to the member": (
        "FN void more(void) { set(&ANY(struct timer)->expired); }",
        "FN void set(void (**place)(struct timer *)) { *place = on_stop; }",
        "on_stop",
    ),
    "through a pointer of another type to the member": (
        "FN void more(void) { set((void (**)(void))&ANY(struct timer)->expired); }",
        "FN void set(void (**place)(void)) { *place = (void (*)(void))on_stop; }",
        "on_stop",
    ),
    "through a pointer of no type": (
        "FN void more(void) { set(ANY(void)); }",
        f"FN void set(void *t) {{ ((struct timer *)t)->expired = {CAST}on_work; }}",
        "on_work",
    ),
    "through a record that starts alike": (
        "FN void more(void) { PUBLISH(alarm); }",
        "struct alarm { int due; void (*expired)(struct alarm *); };"
        "FN void on_alarm(struct alarm *a) BODY(5) struct alarm alarm = {0, on_alarm};",
        "on_alarm",
    ),
    "through a temporary": (
        f"FN void more(void) {{ send(&(struct timer){{1, {CAST}on_work, on_stop}}); PORT = 0; }}",
        'FN void send(void *message) { asm volatile("" :: "r"(message) : "memory"); }',
        "on_work",
    ),
    "through variable arguments": (
        "FN void more(void) { set(ANY(struct timer), on_work); }",
        "FN void set(struct timer *t, ...) { __builtin_va_list v; __builtin_va_start(v, t);"
        "t->expired = __builtin_va_arg(v, void (*)(struct timer *)); __builtin_va_end(v); }",
        "on_work",
    ),
    "through arithmetic": (
        "FN void more(void) { set(ANY(struct timer), (unsigned)on_work); }",
        f"FN void set(struct timer *t, unsigned n) {{ t->expired = {CAST}(n ^ PORT); }}",
        "on_work",
    ),
    "as the argument of a call through a pointer": (
        "FN void more(void) { PUBLISH(api); use(ANY(struct api)); }",
        "struct api { void (*set)(struct timer *, void (*)(struct timer *)); };"
        "FN void set(struct timer *t, void (*f)(struct timer *)) { t->expired = f; }"
        "struct api api = {set};"
        f"FN void use(struct api *a) {{ a->set(&timer, {CAST}on_work); }}",
        "on_work",
    ),
    "as the result of a call through a pointer": (
        "FN void more(void) { PUBLISH(api); use(ANY(struct api), ANY(struct timer)); }",
        "struct api { void *(*get)(void); }; FN void *get(void) { return on_work; }"
        "struct api api = {get};"
        "FN void use(struct api *a, struct timer *t) { t->expired = a->get(); }",
        "on_work",
    ),
    "copied by memcpy from another member": (
        "FN void more(void) { move(ANY(struct timer)); }",
        MEMCPY + "FN void move(struct timer *t) { memcpy(&t->expired, &t->stopped, PORT); }",
        "on_stop",
    ),
    "copied by memcpy from a member of another type": (
        "FN void more(void) { move(ANY(struct timer), ANY(struct work)); }",
        MEMCPY + "FN void move(struct timer *t, struct work *w) { memcpy(t, w, PORT); }",
        "on_work",
    ),
    "through a queue": (
        "FN void more(void) { void (*f)(struct timer *) = on_late; put(&f); take(ANY(void)); }",
        MEMCPY + "FN void on_late(struct timer *t) BODY(4)"
        "FN void put(const void *item) { memcpy(ANY(char), item, PORT); }"
        "FN void get(void *item) { memcpy(item, ANY(char), PORT); }"
        "FN void take(struct timer *t) { get(&t->expired); PORT = 0; }",
        "on_late",
    ),
    "copied by a loop over bytes": (
        "FN void more(void) { move(ANY(struct timer)); }",
        "FN void copy(char *to, const volatile char *from, int n) { while (n--) *to++ = *from++; }"
        "FN void move(struct timer *t) { copy((char *)t, (char *)t + 4, PORT); PORT = 0; }",
        "on_stop",
    ),
    "copied by a loop with an index": (
        "FN void more(void) { move(ANY(struct timer)); }",
        "FN void move(struct timer *t) {"
        "for (int i = 0; i < PORT; i++) ((char *)&t->expired)[i] = ANY(volatile char)[i]; }",
        "on_stop",
    ),
    "copied by a loop over words": (
        "FN void more(void) { move(ANY(struct timer)); }",
        "FN void copy(int *to, const volatile int *from) { while (PORT) *to++ = *from++; }"
        "FN void move(struct timer *t) { copy((int *)t, ANY(int)); PORT = 0; }",
        "on_stop",
    ),
}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("way", INTO_EXPIRED)
def test_a_function_that_may_have_come_into_a_member_is_kept(build, way, compiler):
    more, helpers, kept = INTO_EXPIRED[way]
    assert kept in through_pointers(build(helpers + more, compiler))["tick"]


def test_a_record_that_no_call_goes_through_is_read_as_another(build):
    source = """
struct alarm { int when; void (*ring)(struct alarm *); void (*other)(int, int); };
FN void on_alarm(struct alarm *a) BODY(5)
FN void on_other(int a, int b) BODY(6)
struct alarm alarm = {0, on_alarm, on_other};
FN void more(void) { PUBLISH(alarm); }
"""
    found = through_pointers(build(source))
    assert (found["tick"], found["stop"]) == ({"on_expiry", "on_alarm"}, {"on_stop"})


def test_a_copy_into_a_buffer_leaves_the_members_beside_it_alone(build):
    source = """
struct port { void (*expired)(struct timer *); char buffer[16]; } port = {on_expiry};
FN void fill(struct port *p) { memcpy(p->buffer, ANY(char), PORT); PORT = 0; }
FN void poll(struct port *p) { p->expired(0); PORT = 0; }
FN void more(void) { PUBLISH(port); fill(ANY(struct port)); poll(ANY(struct port)); }
"""
    assert through_pointers(build(MEMCPY + source))["poll"] == {"on_expiry"}


@pytest.mark.parametrize(
    "more",
    [
        "FN void more(void) { set(ANY(void), on_work); }",
        "struct api { void (*set)(void *, void (*)(struct work *)); } api = {set};"
        "FN void use(struct api *a) { a->set(ANY(void), on_work); }"
        "FN void more(void) { PUBLISH(api); use(ANY(struct api)); }",
    ],
    ids=["directly", "through a pointer"],
)
def test_a_function_that_is_handed_to_code_without_dwarf_may_be_anywhere(build, tmp_path, more):
    (tmp_path / "blob.s").write_text(
        ".syntax unified\n.thumb\n.global set\n.type set, %function\n"
        "set: str r1, [r0, #4]\nbx lr\n.size set, . - set\n"
    )
    source = "void set(void *, void (*)(struct work *));" + more
    assert "on_work" in through_pointers(build(source, "gcc -Os", "blob.s"))["tick"]


@pytest.mark.parametrize("level", ["-g0", "-g1", "-g"])
@pytest.mark.parametrize(
    "setter",
    [
        "void set(void **t, void *f) { t[1] = f; }",
        "void set(void **t, ...) { __builtin_va_list v; __builtin_va_start(v, t);"
        "t[1] = __builtin_va_arg(v, void *); }",
        "struct pair { void *f; }; void set(void **t, struct pair p) { t[1] = p.f; }",
    ],
    ids=["plain", "variadic", "in a struct"],
)
def test_a_library_may_put_a_function_anywhere(build, program, tmp_path, level, setter):
    (tmp_path / "library.c").write_text(setter)
    compiler, *flags = COMPILERS["gcc -Os"].split()
    subprocess.run(
        [program(compiler), *flags, "-g0", level, "-c", "library.c"], cwd=tmp_path, check=True
    )
    source = "void set(void *, void *); FN void on_late(struct timer *t) BODY(4)"
    source += "FN void more(void) { set(ANY(void), on_late); PORT = 0; }"
    assert "on_late" in through_pointers(build(source, "gcc -Os", "library.o"))["tick"]


DEVICE = """
struct device { const void *api; };
struct uart_api { int id; void (*send)(const struct device *); };
FN void uart_send(const struct device *d) BODY(6)
const struct uart_api uart_api = {0, uart_send};
FN void more(void) { PUBLISH(uart_api); send(ANY(struct device)); }
"""


@pytest.mark.parametrize("compiler", ["gcc -Os", "gcc -O0", "DWARF 4", "clang"])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("const struct uart_api *api = d->api; api->send(d);", {"uart_send"}),
        ("((void (**)(const void *))d->api)[PORT](d);", {"on_expiry", "on_stop", "on_work"}),
    ],
    ids=["in a variable", "in none"],
)
def test_a_void_pointer_has_the_type_of_the_variable_that_holds_it(build, compiler, call, expected):
    declarations, rest = DEVICE.split("FN void more")
    send = f"FN void send(const struct device *d) {{ {call} PORT = 0; }}"
    found = through_pointers(build(f"{declarations}{send}FN void more{rest}", compiler))
    assert found["send"] == expected | {"uart_send"}


@pytest.mark.parametrize(("member", "is_anywhere"), [("run", False), ("other", True)])
def test_a_store_through_a_cast_is_to_a_member_of_that_type_and_offset(build, member, is_anywhere):
    source = f"""
struct data {{ int id; void (*run)(struct work *); void *other; }};
struct device {{ void *data; }};
FN void on_more(struct work *w) BODY(7)
FN void set(struct device *d, void f(struct work *)) {{ ((struct data *)d->data)->{member} = f; }}
struct api {{ void (*set)(struct device *, void (*)(struct work *)); }} api = {{set}};
FN void use(struct api *a) {{ a->set(ANY(struct device), on_more); }}
FN void more(void) {{ PUBLISH(api); use(ANY(struct api)); }}
"""
    found = through_pointers(build(source))
    assert "on_more" in found["drain"]
    assert ("on_more" in found["tick"]) == is_anywhere


def test_an_array_that_is_declared_without_a_bound_has_its_type(build):
    source = """
extern struct work works[];
FN void on_more(struct work *w) BODY(7)
struct work works[] = {{0, on_work}, {0, on_more}};
FN void more(void) { PUBLISH(works); }
"""
    found = through_pointers(build(source))
    assert (found["drain"], found["tick"]) == ({"on_work", "on_more"}, {"on_expiry"})


def test_the_type_that_a_void_pointer_has_in_one_branch_says_nothing_of_another(build):
    source = """
FN void handle(void *p, int kind) {
    if (kind) { tick(p); PORT = 1; } else { ((struct work *)p)->run(p); PORT = 2; }
}
void (*volatile handler)(void *, int) = handle;
FN void more(void) { PUBLISH(handler); handler(ANY(void), PORT); }
"""
    assert "on_work" in through_pointers(build(source))["handle"]


def test_code_that_the_linker_has_folded_serves_both_types(build):
    flags = ("-ffunction-sections", "-Wl,--icf=all")
    found = through_pointers(build(NOTHING_MORE, "clang", *flags))
    assert (found.get("tick") or found["drain"]) >= {"on_expiry", "on_work"}


def test_code_that_gcc_has_folded_serves_both_types(build):
    source = """
#define SOME PORT = 1; PORT = 2; PORT = 3; PORT = 4; PORT = 5; PORT = 6;
void expire(struct timer *t) { t->expired(t); SOME SOME SOME SOME }
void run(struct work *w) { w->run(w); SOME SOME SOME SOME }
void *volatile handlers[] = {expire, run};
FN void more(void) { PUBLISH(handlers); expire(ANY(void)); run(ANY(void)); }
"""
    found = through_pointers(build(source, "gcc -Os", "-fipa-icf", "-fno-strict-aliasing", "-flto"))
    assert not (found["expire"] and found["run"])  # one is only a jump to the other
    assert found["expire"] | found["run"] >= {"on_expiry", "on_work"}


CLASSES = """
struct Stream { virtual void put() BODY(10) virtual void flush() BODY(11) };
struct Uart : Stream { void put() override BODY(12) };
struct Sensor { virtual void read() BODY(13) };
struct Both : Sensor, Stream { void put() override BODY(14) };
struct Motor { virtual void turn() BODY(15) };
Stream stream; Uart uart; Motor motor; Both both;
FN void print(Stream *s) { s->put(); PORT = 0; }
FN void press(Stream *s, void (Stream::*key)()) { (s->*key)(); PORT = 0; }
FN void more(void) {
    PUBLISH(stream); PUBLISH(uart); PUBLISH(motor); PUBLISH(both);
    print(ANY(Stream)); press(ANY(Stream), *ANY(decltype(&Stream::put)));
}
"""


@pytest.mark.parametrize("compiler", ["gcc -Os", "gcc -O0", "clang"])
def test_a_virtual_call_leads_to_its_slot_in_related_classes(build, compiler):
    flags = ("-fno-rtti", "-fno-exceptions")
    found = through_pointers(build(CLASSES, compiler, *flags, name="fw.cpp"))
    assert found["print"] >= {"Stream::put", "Uart::put"}
    assert any("Both::put" in each for each in found["print"])
    assert not found["print"] & {"Stream::flush", "Motor::turn", "on_work"}
    assert "Stream::flush" in found["press"]


def test_a_vtable_that_no_virtual_call_uses_is_read_as_a_struct(build):
    source = """
struct Stream { virtual void put() BODY(10) virtual void flush() BODY(11) } stream;
struct table { void (*put)(void *), (*flush)(void *); };
FN void sync(table *t) { t->flush(t); PORT = 0; }
FN void more(void) { PUBLISH(stream); sync(ANY(table)); }
"""
    found = through_pointers(build(source, "gcc -Os", "-fno-rtti", name="fw.cpp"))
    assert found["sync"] == {"Stream::flush"}


def test_a_method_that_gcc_has_folded_is_in_the_vtables_of_both_classes(build):
    source = """
struct Stream { virtual void put() BODY(10) virtual void flush() BODY(11) };
struct Sensor { virtual void read() BODY(10) virtual void reset() BODY(12) };
Stream stream; Sensor sensor;
FN void print(Stream *s) { s->put(); PORT = 0; }
FN void poll(Sensor *s) { s->read(); PORT = 1; }
FN void more(void) { PUBLISH(stream); PUBLISH(sensor); print(ANY(Stream)); poll(ANY(Sensor)); }
"""
    flags = ("-fno-rtti", "-fno-exceptions", "-fipa-icf", "-flto")
    found = through_pointers(build(source, "gcc -Os", *flags, name="fw.cpp"))
    assert found["print"] == found["poll"] != set()


def test_a_member_that_nothing_calls_is_no_hole(build):
    source = """
struct api { void (*unused)(int); };
FN void never(int n) BODY(n)
const struct api api = {never};
FN void more(void) { PUBLISH(api); }
"""
    stack = sizer.stack(build(source))
    assert stack.complete


def test_a_false_candidate_that_takes_a_number_does_not_lose_a_callback(build):
    """`pin` is a candidate for `set`, since no call goes through its own record."""
    source = """
struct pins { void (*configure)(void *, char); };
struct api { void (*set)(struct work *, void (*)(struct work *)); };
FN void pin(void *port, char number) BODY(number)
FN void set(struct work *w, void (*run)(struct work *)) { w->run = run; }
FN void on_more(struct work *w) BODY(7)
struct pins pins = {pin};
struct api api = {set};
FN void use(struct api *a) { a->set(ANY(struct work), on_more); PORT = 0; }
FN void more(void) { PUBLISH(pins); PUBLISH(api); use(ANY(struct api)); }
"""
    found = through_pointers(build(source))
    assert (found["use"], found["tick"]) == ({"set", "pin"}, {"on_expiry"})
    assert "on_more" in found["drain"]

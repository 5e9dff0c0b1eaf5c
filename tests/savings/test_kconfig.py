"""Options of Zephyr and ESP-IDF, on programs whose macros make the same calls as theirs."""

import json

import pytest

import sizer
from tests.cli import run
from tests.savings.firmware import M4, SMALL, offered

KERNEL = """
    volatile const void *console;
    void assert_print(const char *format, ...) { console = format; }
    void assert_post_action(const char *file, unsigned line) { console = file + line; }
"""
CHECKS = "".join(
    f'__ASSERT(levels[{n}] < {90 + n}, "tank {n} is full at %d", levels[{n}]);\nlevels[{n}]++;\n'
    for n in range(12)
)
APPLICATION = f"""
    #include "autoconf.h"
    void assert_print(const char *, ...), assert_post_action(const char *, unsigned);
    #define PRINT(...) if (CONFIG_ASSERT_VERBOSE) assert_print(__VA_ARGS__)
    #define __ASSERT(test, ...) if (CONFIG_ASSERT && !(test)) {{ \\
        PRINT("ASSERTION FAIL [%s] @ %s:%d", #test, __FILE__, __LINE__); PRINT(__VA_ARGS__); \\
        assert_post_action(__FILE__, __LINE__); __builtin_unreachable(); }}
    volatile int levels[12];
    __attribute__((noinline)) int z_cstart(void) {{
    {CHECKS}
    return 0; }}
    int main(void) {{ return z_cstart(); }}
"""
# Stands in for Kconfig: both options are on, unless prj.conf turns them off.
CONFIGURE = """
    for name in CONFIG_ASSERT CONFIG_ASSERT_VERBOSE; do
        grep -q "^$name=n" prj.conf && echo "#define $name 0" || echo "#define $name 1"
    done > autoconf.h
"""


@pytest.fixture
def zephyr(bench):
    bench.write("kernel.c", KERNEL)
    bench.write("main.c", APPLICATION)
    bench.write("configure.sh", CONFIGURE)
    bench.write("prj.conf", "CONFIG_ASSERT=y\nCONFIG_GPIO=y")
    return bench


def build(zephyr):
    zephyr.run("sh configure.sh")
    return zephyr.c("main.c kernel.c")


@pytest.mark.parametrize("option", ["CONFIG_ASSERT", "CONFIG_ASSERT_VERBOSE"])
def test_zephyrs_asserts(zephyr, option):
    before = build(zephyr)
    (saving,) = [each for each in offered(before, "asserts") if each.subject == option]
    assert saving.how == f"In prj.conf, set {option}=n"
    zephyr.write("prj.conf", f"{option}=n")
    zephyr.holds(saving, before, build(zephyr), within=0.3)


def test_the_settings_decide_what_is_offered_and_give_the_line(zephyr):
    zephyr.run("sh configure.sh")

    def advice(*options):
        symbols = " ".join(f"-Wl,--defsym=CONFIG_{name}=1" for name in options)
        return sizer.advise(zephyr.c(f"main.c kernel.c {symbols}"))

    fast = advice("ASSERT", "SPEED_OPTIMIZATIONS")
    assert [(each.subject, each.at) for each in fast.savings] == [
        ("CONFIG_ASSERT", ("prj.conf:1",))
    ]
    assert "CONFIG_SIZE_OPTIMIZATIONS=y" in " ".join(fast.notes)
    assert not advice("ASSERT", "SIZE_OPTIMIZATIONS").notes


def test_a_plan_takes_only_one_of_two_alternatives(zephyr):
    assert len(sizer.advise(build(zephyr), need="1M").plan.steps) == 1


def test_a_trial_writes_the_option_into_prj_conf(zephyr):
    before = build(zephyr)
    command = (
        f"sh configure.sh && arm-none-eabi-gcc {M4} {SMALL} -nostartfiles -T board.ld start.c "
        "main.c kernel.c -o fw.elf"
    )
    zephyr.write("sizer.toml", f'[image.fw]\nbuild = "{command}"\nelf = "fw.elf"\n')
    done = run("advise", "--try", "--need", "1M", "--patch", "p", "-f", "json", cwd=zephyr.folder)
    zephyr.run("git apply p")
    assert (zephyr.folder / "prj.conf").read_text() == "CONFIG_GPIO=y\nCONFIG_ASSERT=n\n"
    saved = zephyr.size(before) - zephyr.size(build(zephyr))
    assert json.loads(done.stdout)["plan"]["bytes"] == saved


@pytest.mark.parametrize(
    ("version", "option"),
    [("v5.4.1", "CONFIG_NEWLIB_NANO_FORMAT"), ("v5.5-dirty", "CONFIG_LIBC_NEWLIB_NANO_FORMAT")],
)
def test_esp_idf_gets_the_name_of_its_version_and_no_flag(bench, version, option):
    bench.write("main.c", f"""
        #include <stdio.h>
        const struct {{ char before[112], idf_ver[32]; }} esp_app_desc = {{"", "{version}"}};
        const char *volatile file = "/IDF/components/esp_system/port/soc/a/long/folder/x.c";
        char line[32];
        __attribute__((noinline)) int esp_startup_start_app(void) {{
            return snprintf(line, 32, "%s %p", file, &esp_app_desc);
        }}
        int main(void) {{ return esp_startup_start_app(); }}
    """)  # fmt: skip
    advice = sizer.advise(bench.c("main.c"))
    assert [each.how.partition(". An")[0] for each in advice.savings] == [
        f"In sdkconfig.defaults, set {option}=y"
    ]
    assert not any("-flto" in note for note in advice.notes)

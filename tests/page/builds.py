"""The commands whose pages the tests share."""

from tests.paths import elf

REPORT = ("report", elf("c6-leak"))
LEAK = ("diff", elf("c6-base"), elf("c6-leak"))
TABLE = "table in opcodes::float_code"

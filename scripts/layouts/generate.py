"""Seeded linker scripts that mix the ways in which real projects divide their memory."""

import random
from dataclasses import dataclass, field

K = 1024


@dataclass
class Layout:
    """Every section ends on a multiple of `unit`, so that growth pushes the rest along exactly."""

    seed: int
    tools: str
    unit: int
    kinds: list[str] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    inputs: dict[str, tuple[str, int]] = field(default_factory=dict)  # flags and type, and size
    # For each region, the input sections that grow into its gaps: the program's own comes first.
    growing: dict[str, list[str]] = field(default_factory=dict)

    @property
    def memory(self) -> str:
        return "MEMORY {\n" + "".join(f"  {region}\n" for region in self.regions) + "}\n"

    @property
    def script(self) -> str:
        return self.memory + "SECTIONS {\n" + "".join(f"  {s}\n" for s in self.statements) + "}\n"

    def source(self, growth: dict[str, int]) -> str:
        lines = []
        for number, (name, (flags, size)) in enumerate(self.inputs.items()):
            size += growth.get(name, 0)
            lines += [
                f".section {name},{flags}",
                f".balign {self.unit}",
                f"object{number}: .space {size}, {int('progbits' in flags)}",
                f".size object{number}, {size}",
            ]
        return "\n".join(lines) + "\n"


CODE, CONSTANTS = '"ax",%progbits', '"a",%progbits'
DATA, ZEROS = '"aw",%progbits', '"aw",%nobits'


class _Maker:
    def __init__(self, seed: int) -> None:
        self.pick = random.Random(seed)
        is_avr = seed % 10 == 9
        tools, unit = ("avr", 2) if is_avr else ("arm-none-eabi", self.pick.choice([4, 8, 16]))
        self.layout = Layout(seed, tools, unit)

    def one_of(self, *kinds: str) -> str:
        kind = self.pick.choice(kinds)
        self.layout.kinds += [kind] if kind else []
        return kind

    def size(self, low: int, high: int) -> int:
        return self.pick.randrange(low, high) // self.layout.unit * self.layout.unit

    def filling(self, room: int) -> int:
        """Mostly a size that fits, and otherwise one at the edge or over it."""
        unit, chance = self.layout.unit, self.pick.random()
        if chance < 0.7:
            return self.size(64, room)
        return room + (self.pick.choice([-unit, 0, 0, unit]) if chance < 0.94 else 25 * unit)

    def region(self, name: str, attributes: str, origin: int, length: int) -> None:
        attributes = self.pick.choice([f"({attributes})", ""])
        self.layout.regions.append(f"{name} {attributes} : ORIGIN = {origin:#x}, LENGTH = {length}")

    def section(self, name: str, flags: str, size: int, to: str, at: str = "") -> int:
        layout = self.layout
        layout.inputs[name] = flags, size - self.pick.randrange(layout.unit)
        kind = "(NOLOAD)" if flags == ZEROS else ""
        layout.statements.append(
            f"{name} {at} {kind} : {{ *({name}) . = ALIGN({layout.unit}); }} {to}"
        )
        return size

    def reserve(self, name: str, move: str, region: str, at: str = "") -> None:
        self.layout.statements.append(f"{name} {at} (NOLOAD) : {{ {move}; }} > {region}")

    def require(self, condition: str) -> None:
        self.layout.statements.append(f'ASSERT({condition}, "sections overlap")')

    def avr(self) -> None:
        flash, ram = self.pick.choice([16, 32]) * K, self.pick.choice([1, 2]) * K
        self.region("text", "rx", 0, flash)
        self.region("data", "rw!x", 0x803800, ram)
        self.region("eeprom", "rw!x", 0x810000, 256)
        self.region("fuse", "rw!x", 0x820000, 10)
        data, mapped = self.size(4, 200), self.size(100, 3000) * bool(self.one_of("mapped", ""))
        self.section(".text", CODE, self.filling(flash - data - mapped), "> text")
        if mapped:
            at = "ADDR(.text) + SIZEOF(.text) + 0x8000"
            self.section(".rodata", CONSTANTS, mapped, "AT > text", at)
        self.section(".data", DATA, data, "> data AT > text")
        self.section(".bss", ZEROS, self.filling(ram - data), "> data AT > data")
        self.one_of("eeprom and fuses")
        self.section(".eeprom", DATA, self.filling(256), "> eeprom")
        self.section(".fuse", CONSTANTS, 4, "> fuse")
        self.layout.growing = {"text": [".text"], "data": [".bss"]}
        self.layout.growing |= {"eeprom": [".eeprom"], "fuse": [".fuse"]}

    def cortex_m(self) -> None:
        ram, data = self.pick.choice([20, 48, 64]) * K, self.size(32, 600)
        self.region("RAM", "rwx", 0x2000_0000, ram)
        self.layout.growing["RAM"] = [".bss"]
        if self.one_of("runs from RAM", *[""] * 7):
            code = self.section(".text", CODE, self.size(500, 6000), "> RAM")
            self.section(".data", DATA, data, "> RAM")
            self.ram(ram - code - data, ram, overlays=0)
        else:
            overlays = (
                [self.size(200, 2000) for _ in range(2)] if self.one_of("overlay", "", "") else []
            )
            self.flash(data, overlays)
            self.ram(ram - data - max(overlays, default=0), ram, len(overlays))
        if kind := self.one_of("second RAM", "second heap", "", ""):
            self.region("SRAM2", "rw", 0x1000_0000, 16 * K)
            self.section(".dma", ZEROS, self.filling(16 * K), "> SRAM2 AT > SRAM2")
            if kind == "second heap":
                self.reserve(".heap2", ". = ORIGIN(SRAM2) + LENGTH(SRAM2)", "SRAM2")
            self.layout.growing["SRAM2"] = [".dma"]

    def flash(self, data: int, overlays: list[int]) -> None:
        length, origin = self.pick.choice([32, 64, 128]) * K, 0x0800_0000
        shape = self.one_of("nested", "unused inner region", "after a bootloader", "", "")
        name, skipped = "APP" if shape == "nested" else "FLASH", 8 * K * (shape[:5] == "after")
        if shape == "nested":
            self.region("FLASH", "rx", origin, 512 * K)
            origin += self.pick.choice([0, 32 * K])
        self.region(name, "rx", origin, length)
        if shape == "unused inner region":
            self.region("SPARE", "r", origin + length - 4 * K, 4 * K)
        store = self.one_of("settings", "crash dump", "settings at the top", "footer", "")
        kept = 2 * K if store not in ("crash dump", "") else 0
        constants = self.size(32, 4000)
        room = length - skipped - kept - data - constants - sum(overlays)
        at = f"ORIGIN({name}) + {skipped}" if skipped else ""
        self.section(".text", CODE, self.filling(room), f"> {name}", at)
        self.section(".rodata", CONSTANTS, constants, f"> {name}")
        self.section(".data", DATA, data, f"> RAM AT > {name}")
        if overlays:
            self.layout.inputs |= {f".mode{n}": (CODE, size) for n, size in enumerate(overlays)}
            modes = " ".join(f".mode{n} {{ *(.mode{n}) }}" for n in range(len(overlays)))
            self.layout.statements.append(f"OVERLAY : {{ {modes} }} > RAM AT > {name}")
        end = f"ORIGIN({name}) + LENGTH({name})"
        if store == "footer":
            self.section(".version", CONSTANTS, kept, f"> {name}", f"{end} - {kept}")
        elif store == "crash dump":
            self.reserve(".crash_dump", f". = {end}", name)
        elif store:
            self.reserve(".settings", f". += {kept}", name, f"{end} - {kept}" * ("top" in store))
        if store == "settings at the top":
            # ld holds neither a load address against a NOLOAD section, nor anything in a script
            # that has an overlay, so such scripts assert it.
            last = f".mode{len(overlays) - 1}" if overlays else ".data"
            self.require(f"LOADADDR({last}) + SIZEOF({last}) <= ADDR(.settings)")
        self.layout.growing[name] = [".text"]
        self.other_flash()

    def other_flash(self) -> None:
        if self.one_of("external flash", "", ""):
            self.region("QSPI", "r", 0x9000_0000, 256 * K)
            self.section(".pictures", CONSTANTS, self.filling(256 * K), "> QSPI")
            self.layout.growing["QSPI"] = [".pictures"]
        if self.one_of("option bytes", "", ""):
            self.region("OPTIONS", "r", 0x1FFF_7800, 64)
            self.section(".options", CONSTANTS, self.pick.choice([32, 64]), "> OPTIONS")
            self.layout.growing["OPTIONS"] = [".options"]

    def ram(self, room: int, length: int, overlays: int) -> None:
        pinned = ("stack at the top", "stack in the middle", "heap and top stack")
        kind = self.one_of("fixed stack", "STM32Cube", "heap", "stack that fills", "", *pinned)
        stack = 2 * K if kind not in ("heap", "stack that fills", "") else 0
        above = 4 * K if kind == "stack in the middle" else 0
        self.section(".bss", ZEROS, self.filling(room - stack - above), "> RAM AT > RAM")
        end = "ORIGIN(RAM) + LENGTH(RAM)"
        if kind in ("heap", "heap and top stack"):
            self.reserve(".heap", f". = {end} - {stack}", "RAM")
        if kind == "stack that fills":
            self.reserve(".stack", f". = {end}", "RAM")
        elif kind == "STM32Cube":
            self.reserve("._user_heap_stack", ". = . + 0x200; . = . + 0x600", "RAM")
        elif stack:
            at = "" if kind == "fixed stack" else f"{0x2000_0000 + length - above - stack:#x}"
            self.reserve(".stack", f". += {stack}", "RAM", at)
            if overlays:
                self.require("ADDR(.bss) + SIZEOF(.bss) <= ADDR(.stack)")
        if above:
            self.section(".retained", ZEROS, self.filling(above), "> RAM AT > RAM")
            self.layout.growing["RAM"].append(".retained")


def generate(seed: int) -> Layout:
    maker = _Maker(seed)
    (maker.avr if maker.layout.tools == "avr" else maker.cortex_m)()
    return maker.layout

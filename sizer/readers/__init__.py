"""Parsers for what users bring: ELF, DWARF, link maps, linker scripts, partition tables, names."""

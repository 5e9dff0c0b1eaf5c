"""From an ELF file to a snapshot: references, items and their owners."""

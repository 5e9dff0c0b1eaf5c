"""From an ELF file to a snapshot: its layout, its references and their owners."""

"""Frozen records, sizes and errors. No I/O."""

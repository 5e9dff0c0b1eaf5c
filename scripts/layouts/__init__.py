"""Hold the ledger of memory against GNU ld, on seeded layouts: `python -m scripts.layouts`."""

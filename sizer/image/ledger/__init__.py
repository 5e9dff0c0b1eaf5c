"""Place every section in memory. All figures of flash, RAM and regions come from here.

`facts` reads what only the ELF file tells. The other steps work from a snapshot's sections, so
`settle` can take them again for another linker script, or for a snapshot of an earlier release:
`placement` finds each section's region and tells flash from RAM, `charges` settles the totals, and
`regions` builds each region with `tiling`, or with `banks` on an ESP chip.
"""

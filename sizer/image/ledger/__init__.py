"""Place every section in memory. All figures of flash, RAM and regions come from here.

`facts` reads what only the ELF file tells. The other steps work from a snapshot's sections, so
they can be taken again for another linker script, or for a snapshot of an earlier release:
`homes` finds each section's region, `media` tells flash from RAM, `fillers` finds what takes the
rest, `charges` settles the totals, and `regions` draws up each region with `tiling`.
"""

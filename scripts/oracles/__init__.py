"""What is true of a build, according to its relocations, its link map and llvm-symbolizer.

Nothing here imports sizer.
"""

"""Hold `sizer stack` against an emulator and against the frames that compilers report."""

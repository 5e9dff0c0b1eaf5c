"""One module for each command. Nothing here prints, and bad input raises SizerError.

A module's `answer_...` function does the command's work. The command line calls it and prints the
`Answer`; the public function of the same module calls it and returns the answer's data.
"""

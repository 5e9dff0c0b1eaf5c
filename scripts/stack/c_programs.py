"""Made-up C programs whose calls are all direct."""

from scripts.stack.programs import make_program


def c_program(seed: int, prints: bool = False) -> str:
    return make_program("c", seed, ["snprintf"] if prints else []).source

"""Answer questions whose answers are sets, and depend on each other in circles.

Only what is asked for is worked out. A question that is met again while it is being answered gives
what is known so far, and whatever used that is answered again until nothing grows.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Fact = TypeVar("Fact")
Question = tuple[Any, ...]  # the function that answers it, and then its arguments

_MAX_NESTING = 80  # of questions; deeper ones wait, which keeps Python's own stack short
_COST_OF_REPEATING = 0.25  # a question, since what it asks in turn is answered already
_NOTHING: frozenset[Any] = frozenset()


class Solver:
    def __init__(self) -> None:
        self._answers: dict[Question, frozenset[Any]] = {}
        self._askers: dict[Question, dict[Question, None]] = defaultdict(dict)
        self._open: dict[Question, None] = {}  # being answered, the innermost last
        self._waiting: dict[Question, None] = {}
        self._rounds: dict[Question, int] = defaultdict(int)
        self._unsettled: set[Question] = set()  # their answers may still grow
        self.steps = 0.0  # since the present question came from outside

    def ask(self, answer: Callable[..., frozenset[Fact]], *arguments: Hashable) -> frozenset[Fact]:
        """`answer(*arguments)`. Asked from outside any other answer, it is final."""
        question = (answer, *arguments)
        if question not in self._answers:
            self._answers[question] = _NOTHING
            self.steps += 1
            self._unsettled.add(question)
            if len(self._open) < _MAX_NESTING:
                self._answer(question)
            else:
                self._waiting[question] = None
        if not self._open:
            self._settle()
        elif question in self._unsettled:
            self._askers[question][next(reversed(self._open))] = None
        return self._answers[question]

    @contextmanager
    def own_steps(self) -> Iterator[None]:
        """Count the steps of what is asked meanwhile by themselves."""
        earlier, self.steps = self.steps, 0
        yield
        self.steps = earlier

    @property
    def rounds(self) -> int:
        """How many times the answer to the present question has grown."""
        return self._rounds.get(next(reversed(self._open), ()), 0)

    def _answer(self, question: Question) -> None:
        self._open[question] = None
        found = question[0](*question[1:])
        del self._open[question]
        known = self._answers[question]
        if not found <= known:
            self._answers[question] = found | known if known else found
            self._rounds[question] += 1
            self._waiting |= self._askers.get(question, {})

    def _settle(self) -> None:
        while self._waiting:
            question = next(iter(self._waiting))  # the oldest, so that changes gather meanwhile
            del self._waiting[question]
            self.steps += _COST_OF_REPEATING
            self._answer(question)
        self._unsettled.clear()
        self._askers.clear()
        self._rounds.clear()
        self.steps = 0

"""The long lists of numbers in a snapshot.

A column is read as a list is. It takes far less memory, and NumPy can use it whole.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sizer.model.arrays import Ints, among, distinct, ints

if TYPE_CHECKING:
    Column = array[int]
else:
    Column = array  # it takes no type argument before Python 3.12


def column(values: Ints | Sequence[int] = ()) -> Column:
    numbers = as_ints(values)
    largest = max(int(numbers.max(initial=0)), ~int(numbers.min(initial=0)))
    narrowest = np.min_scalar_type(~largest)  # of a negative number, so that the type has a sign
    return array(narrowest.char, numbers.astype(narrowest).tobytes())


def as_ints(values: Ints | Sequence[int]) -> Ints:
    return np.asarray(values, np.int64)


def rows_with(values: Column, wanted: Iterable[int]) -> list[int]:
    """The rows of a column that hold one of these numbers."""
    rows: list[int] = np.flatnonzero(among(as_ints(values), distinct(ints(wanted)))).tolist()
    return rows

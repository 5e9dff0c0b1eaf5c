"""The quick searches and the columns, against NumPy's own and against lists."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sizer.model.arrays import first_from, last_up_to, stable_order
from sizer.model.columns import column, rows_with

EXTREMES = [-(1 << 63) + 1, -1, 0, (1 << 63) - 1]


@pytest.mark.parametrize("span", [50, 5000, 1 << 40])
@pytest.mark.parametrize("count", [0, 3, 200])
def test_a_search_gives_what_numpy_does_with_or_without_a_table(count, span):
    random = np.random.default_rng(count + span)
    known = np.sort(random.integers(0, span, count))
    values = np.concatenate([random.integers(-9, span + 9, 1000), known, EXTREMES])
    assert (last_up_to(known, values) == np.searchsorted(known, values, "right") - 1).all()
    assert (first_from(known, values) == np.searchsorted(known, values)).all()


@given(st.lists(st.integers(-1, 5) | st.integers(0, (1 << 31) - 1)))
def test_the_order_of_equal_keys_stays(keys):
    order = stable_order(np.array(keys, np.int64)).tolist()
    assert order == sorted(range(len(keys)), key=keys.__getitem__)


@given(st.lists(st.integers(-300, 300) | st.integers(-(1 << 63), (1 << 63) - 1)))
def test_a_column_holds_any_numbers(numbers):
    assert column(numbers).tolist() == numbers
    wanted = numbers[::2]
    assert rows_with(column(numbers), wanted) == [n for n, v in enumerate(numbers) if v in wanted]

"""A window's order, its duplicates, and senders whose clocks are wrong."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpsmon.config.base import Span
from cpsmon.engine.data.window import HEADER, Window, time_of
from cpsmon.errors import Rejected

DAY = 86400


def fill(window, moments, ahead=0):
    for now in moments:
        window.add(now + ahead, now, b"{}", now, stamped=True)
    return [time_of(record) for record in window.records]


@pytest.mark.parametrize("strays", [1, 50, 500])
def test_rows_from_the_future_do_not_move_a_span(strays):
    window = Window(Span(100), [])
    fill(window, range(200))
    assert fill(window, range(200, 200 + strays), 5 * DAY)[:100] == list(range(100, 200))
    assert fill(window, range(1000, 1200))[:-strays] == list(range(1100, 1200))


def test_a_span_recovers_from_a_clock_that_began_ahead():
    window = Window(Span(100), [])
    fill(window, range(50), DAY)
    assert fill(window, range(50, 250))[:-50] == list(range(150, 250))


@pytest.mark.parametrize("strays", [1, 60, 300])
def test_rows_from_the_future_give_way_in_a_full_window(strays):
    window = Window(100, [])
    fill(window, range(strays), DAY)
    assert fill(window, range(1000, 1100)) == list(range(1000, 1100))


@pytest.mark.parametrize("size", [100, Span(100)])
@pytest.mark.parametrize("ahead", [-1000 * DAY, 0, 7200])
def test_a_steady_offset_and_an_outage_change_nothing(size, ahead):
    window = Window(size, [])
    assert fill(window, range(300), ahead) == [n + ahead for n in range(200, 300)]
    assert fill(window, range(1000, 9000), ahead) == [n + ahead for n in range(8900, 9000)]


@given(
    st.sampled_from([5, Span(20)]),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 1)), max_size=80),
)
def test_each_row_is_held_evicted_or_refused_and_none_is_held_twice(size, rows):
    evicted, refused = [], []
    window = Window(size, evicted)
    for row_id, (time, value) in enumerate(rows):
        try:
            window.add(time, row_id, b'{"x":%d}' % value, 100, stamped=True)
        except Rejected:
            refused.append(row_id)
    held = [HEADER.unpack_from(record) for record in window.records]
    assert held == sorted(held)
    assert sorted([*evicted, *refused, *(row_id for _, row_id in held)]) == list(range(len(rows)))
    assert len({rows[row_id] for _, row_id in held}) == len(held)

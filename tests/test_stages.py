import itertools
import threading

import pytest

from detector.stages import prefetched


def test_items_come_in_order_and_then_the_error():
    with prefetched((6 // n for n in (3, 2, 1, 0)), 2) as items:
        assert list(itertools.islice(items, 3)) == [2, 3, 6]
        with pytest.raises(ZeroDivisionError):
            next(items)


def test_only_so_many_are_made_ahead_and_none_after_the_block():
    made, third = [], threading.Event()

    def endless():
        for number in itertools.count():
            made.append(number)
            if number == 2:
                third.set()
            yield number

    threads = threading.active_count()
    with prefetched(endless(), 2) as items:
        assert next(items) == 0
        assert third.wait(30)
    assert made == [0, 1, 2]
    assert threading.active_count() <= threads

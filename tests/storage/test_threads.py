import threading

import pytest

from storage.base import begun, in_parallel, made_ahead


def test_items_are_made_in_order_while_the_one_before_is_in_use():
    second_is_made = threading.Event()

    def items():
        yield None
        second_is_made.set()
        yield from (0, [])

    made = made_ahead(items())

    assert next(made) is None
    assert second_is_made.wait(30)
    assert list(made) == [0, []]


def test_a_failure_reaches_the_consumer_after_the_items_before_it():
    made = made_ahead(1 // number for number in (1, 0, 1))

    assert next(made) == 1
    with pytest.raises(ZeroDivisionError):
        next(made)


def test_only_the_first_item_is_made_before_it_is_asked_for():
    made, first_is_made = [], threading.Event()

    def items():
        for number in range(3):
            made.append(number)
            first_is_made.set()
            yield number

    started = begun(items())

    assert first_is_made.wait(30)
    assert (next(started), made) == (0, [0])
    assert list(started) == [1, 2]


def test_a_failure_of_the_first_item_waits_for_the_consumer():
    started = begun(1 // number for number in (0, 1))

    with pytest.raises(ZeroDivisionError):
        next(started)


def test_an_interruption_does_not_wait_for_stalled_work():
    is_released, ended = threading.Event(), []

    def items():
        yield 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(in_parallel(lambda _: ended.append(is_released.wait(30)), items()))

    assert ended == []
    is_released.set()

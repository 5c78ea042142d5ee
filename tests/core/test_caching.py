import threading
from concurrent.futures import ThreadPoolExecutor

from monitor.core.caching import cached_property


def test_one_thread_in_a_property_does_not_hold_up_another():
    both_inside = threading.Barrier(2, timeout=10)

    class Stats:
        @cached_property
        def arrival(self):
            return both_inside.wait()

    stats = [Stats(), Stats()]
    with ThreadPoolExecutor(2) as threads:
        order = list(threads.map(lambda one: one.arrival, stats))
    assert sorted(order) == [0, 1]
    assert [one.arrival for one in stats] == order

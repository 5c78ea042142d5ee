"""Memory that a burst of work has freed goes back to the operating system."""

import platform

import psutil
import pytest

from monitor.runners.service import heap


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc keeps freed memory")
def test_holes_in_the_heap_are_released():
    blocks = [bytes([1]) * 50_000 for _ in range(4000)]
    del blocks[::2], blocks[::2]  # three in four, so that the rest pin the heap's end
    before = psutil.Process().memory_info().rss
    heap.trim()
    assert before - psutil.Process().memory_info().rss > 100e6

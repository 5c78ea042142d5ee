"""Figures as text."""

import doctest

import numpy as np
import pytest

from monitor.core import figure_text as module
from monitor.core.figure_text import figure_text, percent_text, significant_text


def test_the_examples_hold():
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize("end", [-1, 0, 1])
def test_only_a_figure_that_is_0_or_1_reads_so_and_each_bound_is_true(end):
    rng = np.random.default_rng(0)
    for value in end + rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-11, -1, 2000):
        texts = [(figure_text(value, decimals), 1) for decimals in (2, 3, 4)]
        for text, scale in [*texts, (percent_text(value), 100), (significant_text(value), 1)]:
            number = float(text.strip("<>%")) / scale
            assert number != end
            assert {"<": value < number, ">": value > number}.get(text[0], True)


def test_other_figures_round_as_python_prints_them():
    values = np.random.default_rng(1).uniform(0.001, 0.999, 2000)
    for value in [*values, *np.arange(1, 2000)[1:-1] / 2000]:
        assert figure_text(value) == f"{value:.3f}"


def test_the_error_of_floating_point_is_not_a_miss():
    assert figure_text(0.7 + 0.2 + 0.1) == "1.000"
    assert figure_text(0.3 - 0.2 - 0.1) == "0.000"

"""The page's script writes figures as Python does."""

import numpy as np

from monitor.core.figure_text import figure_text, percent_text, significant_text
from monitor.output.page.standalone import static

SAME = {
    "figure(value)": figure_text,
    "figure(value, 4, true)": lambda value: figure_text(value, 4, signed=True),
    "percent(value)": percent_text,
    "percent(value, 0)": lambda value: percent_text(value, 0),
    "significant(value)": significant_text,
    "significant(value, 4)": lambda value: significant_text(value, 4),
}


def test_the_script_and_python_give_the_same_text(browser):
    rng = np.random.default_rng(0)
    any_size = rng.choice([-1, 1], 1000) * 10 ** rng.uniform(-17, 8, 1000)
    ratios = [hits / cases for cases in (16, 32, 200, 2000) for hits in range(-cases, cases + 1)]
    near_ends = np.concatenate([end + any_size for end in (-1, 0, 1)]).tolist()
    values = [None, -0.0, 999.9996, 1000.5, 1001.5, *ratios, *near_ends]
    with browser.new_page() as page:
        page.add_script_tag(content=static("formats.js"))
        for call, in_python in SAME.items():
            texts = page.evaluate(f"(values) => values.map((value) => {call})", values)
            assert texts == [in_python(value) for value in values], call

import pytest

from monitor.config.times import moment
from monitor.core.errors import InputError

MARCH_2 = 1772409600
NOW = MARCH_2 + 7 * 86400


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-02",
        " 2026-03-02T00:00Z ",
        "2026-03-02 05:30+05:30",
        "1772409600",
        "7d",
        "1w",
        "168h",
    ],
)
def test_every_spelling_of_a_moment_is_the_same_moment(text):
    assert moment(text, NOW, "--since") == MARCH_2


@pytest.mark.parametrize("text", ["", "2026", "yesterday", "-7d", "nan", "inf", "2026-13-01", "d"])
def test_anything_else_is_refused_with_the_option_and_the_spellings(text):
    with pytest.raises(InputError, match=r"--since .* is not a time: write a date"):
        moment(text, NOW, "--since")

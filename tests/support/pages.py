"""Reading the page in a browser."""


def rows_of(page, selector):
    """The text of each cell in a table's body."""
    read = "rows => rows.map(row => [...row.querySelectorAll('td')].map(td => td.innerText.trim()))"
    return page.eval_on_selector_all(f"{selector} tbody tr", read)


def numbers_of(page, selector):
    """The count that each cell of a matrix begins with."""
    return [[int(c.split()[0].replace(",", "")) for c in row] for row in rows_of(page, selector)]


def tips(page, chart):
    """What pointing at each point of a chart over time shows: its period, and then its values."""
    read = "strips => strips.map(strip => strip.dataset.tip.split('\\n'))"
    return page.eval_on_selector_all(f"{chart} .plot > i", read)


def headline(page, metric):
    """One of the large figures."""
    return page.locator(f"#{metric} .fact > b")


def overflowing(page):
    """The text of what sticks out of the page, or is cut off by a box that scrolls."""
    read = "boxes => boxes.filter(b => b.scrollWidth > b.clientWidth + 1).map(b => b.innerText)"
    return page.eval_on_selector_all("html, .scroll", read)


def shown(value):
    return "-" if value is None else f"{value:.3f}"


def matrix_at(row):
    """A row of `thresholds` as a matrix, the negative class first."""
    return [
        [row["true_negatives"], row["false_positives"]],
        [row["false_negatives"], row["true_positives"]],
    ]

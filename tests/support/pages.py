"""Reading the page in a browser."""


def rows_of(page, selector):
    """The text of each cell in a table's body."""
    read = "rows => rows.map(row => [...row.querySelectorAll('td')].map(td => td.innerText.trim()))"
    return page.eval_on_selector_all(f"{selector} tbody tr", read)


def numbers_of(page, selector):
    """The count that each cell of a matrix begins with."""
    return [[int(c.split()[0].replace(",", "")) for c in row] for row in rows_of(page, selector)]


def drawn(page, chart, part="data"):
    """The traces, or the layout, that Plotly has for a chart."""
    return page.eval_on_selector(f"#{chart}", f"chart => chart.{part}")


def shown(value):
    return "-" if value is None else f"{value:.3f}"


def matrix_at(row):
    """A row of `thresholds` as a matrix, the negative class first."""
    return [
        [row["true_negatives"], row["false_positives"]],
        [row["false_negatives"], row["true_positives"]],
    ]

from tests.support.pages import numbers_of, rows_of


def test_the_page_says_what_is_adjusted_and_keeps_the_counts_exact(page, open_saved):
    events = {
        "score": [0.9] * 30 + [0.1] * 20 + [0.9, 0.1],
        "actual": [1] * 31 + [0] + [None] * 18 + [1, None],
        "usd": [2] * 52,
        "shop": ["a"] * 50 + ["unreviewed"] * 2,
    }
    flags = ("--sampled-by", "prediction", "--amount", "usd", "--segment", "shop")
    open_saved("report", events, *flags)
    assert f"adjusted for sampling; as counted {31 / 32:.3f}" in page.inner_text("#recall")
    assert page.inner_text("#recall .fact > b") == f"{31 / 41.5:.3f}"
    assert "21 missed" in page.inner_text("#overall")
    assert numbers_of(page, "#matrix") == [[1, 0], [1, 31]]
    page.get_by_role("button", name="By row").click()
    assert rows_of(page, "#matrix")[1] == ["25.3%", "74.7%"]

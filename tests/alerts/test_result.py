from monitor.alerts.result import withheld_text


def test_a_withheld_range_is_not_rounded_to_perfection():
    text = withheld_text([], (0.25, 0.9996))
    assert text == "The figure is withheld: it lies between 0.25 and >0.999."

import pytest

from monitor.config.load import validate
from monitor.core.errors import ConfigError
from tests.support.monitors import config

LOW = {"name": "Low", "metric": "recall", "window": "total", "below": 0.5}
PAGE = LOW | {"labels": {"severity": "page"}}
QUIET = {"name": "Quiet", "no_outcomes_for": "1h"}


def check(rules, *matches):
    receivers = [{"webhook": "http://127.0.0.1:1", "match": match} for match in matches]
    top = {"alerts": rules, "notify": receivers, "external_labels": {"site": "eu"}}
    return validate(config(top, segments=["country"]))


def test_a_rule_that_no_receiver_takes_is_refused_unless_it_says_so():
    with pytest.raises(ConfigError, match=r"alerts\[1\]: no receiver takes 'Quiet'.*notify: false"):
        check([PAGE, QUIET], {"severity": "page"})
    assert check([PAGE, QUIET | {"notify": False}], {"severity": "page"})
    assert check([PAGE, QUIET], {"severity": "page"}, {"severity": ""})
    assert check([PAGE, QUIET])


@pytest.mark.parametrize(
    "match, reason",
    [
        ({"severity": "pages"}, "did you mean 'page'"),
        ({"severty": "page"}, "did you mean 'severity'"),
        ({"alertname": "FigureWitheld"}, "did you mean 'FigureWithheld'"),
        ({"alertname": "FigureWithheld", "model": "other"}, "none has model 'other'"),
        ({"class": "0"}, "none has class '0'"),
        ({"value": "FR"}, "none has the label 'value'"),
        ({"site": "us"}, "none has site 'us'"),
        ({"alertname": "Quiet", "severity": "page"}, "at once"),
    ],
)
def test_a_match_that_no_alert_can_meet_is_refused(match, reason):
    with pytest.raises(ConfigError, match=rf"notify\[1\].match: no alert can meet.*{reason}"):
        check([PAGE, QUIET], {}, match)


@pytest.mark.parametrize(
    "match",
    [
        {"alertname": "FigureWithheld"},
        {"alertname": "OutcomesUnmatched", "model": "m", "site": "eu"},
        {"alertname": "EvalmonStorageFailing", "severity": "page"},
        {"model": "m", "version": "v9", "window": "total", "class": "1"},
        {"segment": "country", "value": "FR"},
    ],
)
def test_a_match_on_built_in_alerts_or_on_what_events_decide_is_allowed(match):
    assert check([LOW | {"segment": "country"}], {}, match).notify[1].match == match

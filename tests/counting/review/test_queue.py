"""A running model's draw, against streams whose truth is known."""

import numpy as np
import pytest

from monitor.config.load import validate
from monitor.core.errors import ConfigError
from monitor.core.storage.store import MemoryStore
from monitor.engine import lifecycle
from monitor.engine.engine import Engine
from monitor.events.table import Columns, Records
from monitor.queries import review
from tests.support.fleet import Fleet
from tests.support.monitors import config, figures, monitor_of
from tests.support.review_streams import HOUR, Team, cases


def assert_right(team, window="total", within=0.05):
    value, (low, high) = team.recall(window)
    assert low < team.true_recall < high
    assert value == pytest.approx(team.true_recall, abs=within)


def assert_counts_are_whole(team):
    """Every weight that was taken out of a cell had been put in it."""
    for version in team.model.versions.values():
        cells = version.lifetime.counts.unpacked()
        assert (cells.count > 0).all()
        assert (cells.sum("weight") >= 0).all()


def test_figures_come_from_the_drawn_cases_and_reports_only_enter_the_matrix():
    team = Team(guide="judge")
    for _ in range(3):
        team.predict(3000)
        team.review()
    before, reviewed = team.report(), team.recall()
    assert before["adjusted_by"] == ["review"]
    assert_right(team)
    assert_right(team, "recent")
    team.label(team.misses)
    assert team.report()["matrix"][1][0] == len(team.misses) > before["matrix"][1][0]
    assert team.recall() == reviewed
    guide = before["review"]["guide"]
    assert guide["agreement_interval"][0] < 0.94 < guide["agreement_interval"][1]
    assert guide["per_class"] == pytest.approx({"0": 0.95, "1": 0.85}, abs=0.06)
    # The plan is for a week, and these are three days.
    planned = next(row for row in before["review"]["plan"] if row["reviews"] == 2100)["margin"]
    assert planned * (7 / 3) ** 0.5 == pytest.approx(np.diff(reviewed[1])[0] / 2, rel=0.3)
    assert_counts_are_whole(team)


def test_a_report_on_a_drawn_case_that_reviewers_have_not_reached_is_no_review():
    asked, reported = Team(), Team()
    for team in (asked, reported):
        for _ in range(2):
            team.predict(3000)
        team.review(240)
    reported.label(reported.misses)
    assert reported.recall()[0] == pytest.approx(asked.recall()[0], abs=0.015)
    for team in (asked, reported):  # once the reviewers get there, it is one
        team.review()
    assert reported.recall()[0] == pytest.approx(asked.recall()[0], abs=0.005)
    assert_counts_are_whole(reported)


def test_reports_alone_give_no_figure():
    team = Team()
    team.predict(3000)
    team.label(team.misses)
    assert team.recall()[0] is None


def test_days_that_are_reviewed_less_still_count_in_full():
    team = Team(per_day=1000)
    for recall, reviews in ((0.9, None), (0.9, None), (0.4, 250), (0.4, 250)):
        team.predict(3000, recall=recall)
        team.review(reviews)
    assert_right(team)


def test_the_day_keeps_to_its_budget_when_traffic_swings_and_triples():
    team, profile = Team(per_day=200), (100, 500, 900, 300)
    growth = [(1,) * 4, (1,) * 4, (1, 1, 3, 3), (3,) * 4, (0.4,) * 4, (1,) * 4]
    for day in growth:
        reviewed = 0
        for size, times in zip(profile, day, strict=True):
            team.predict(int(size * times), hours=6)
            reviewed += len(team.review())
        assert 160 <= reviewed <= 240


def test_a_daily_batch_gets_the_whole_budget_at_once():
    team = Team()
    for _ in range(3):
        team.wait(2)
        for _ in range(3):
            team.predict(1000, hours=0)
        assert 270 <= len(team.review()) <= 330
        team.wait(22)


def test_the_draw_is_the_same_in_any_batches_after_restarts_and_resends():
    whole, pieces = Team(guide="judge"), Team(guide="judge", store=MemoryStore())
    sent = Columns(whole.predict(3000, hours=30))
    for rows in np.array_split(np.arange(3000), 7):
        pieces.wait(int(sent.column("timestamp")[rows[-1]] - pieces.now) // HOUR + 1)
        pieces.send(sent.take(rows))
        pieces.engine.save()
        pieces.engine = Engine(pieces.engine.config, pieces.now, pieces.store)
        pieces.send(sent.take(rows[::2]))
    assert pieces.now == whole.now
    assert pieces.waiting() == whole.waiting() != []
    assert whole.waiting(5) == whole.waiting()[:5]


def test_workers_draw_what_one_process_draws():
    settings = config(review={"per_day": 100, "guide": "judge"})
    fleet, random = Fleet(validate(settings)), np.random.default_rng(0)
    sent = cases(random, np.full(600, fleet.now))
    columns = (np.asarray(column).tolist() for column in sent.values())
    rows = [dict(zip(sent, row, strict=True)) for row in zip(*columns, strict=True)]
    engine, truth = Engine(validate(settings), fleet.now), {row["id"]: row["truth"] for row in rows}
    engine.apply(Records(rows), fleet.now)
    fleet.send(*rows)
    drawn = review.cases(engine.snapshot(fleet.now).model())
    assert len(drawn) == 100
    assert review.cases(fleet.model()) == drawn
    outcomes = [{"id": case["id"], "actual": truth[case["id"]]} for case in drawn]
    engine.apply(Records(outcomes), fleet.now)
    fleet.send(*outcomes)
    expected = engine.snapshot(fleet.now).model().report("total")
    assert fleet.report()["adjusted_matrix"] == expected["adjusted_matrix"]
    assert fleet.report()["review"] == expected["review"]


def test_a_shadow_version_shares_the_reviews_and_gets_its_own_recall():
    team, found = Team(per_day=1000), []
    for _ in range(2):
        sent = team.predict(3000, version=["live"] * 3000)
        is_mended = (sent["truth"] == 1) & (team.random.random(3000) < 0.6)
        scores = np.where(is_mended, 0.9, sent["score"])
        team.send(Columns(sent | {"version": ["shadow"] * 3000, "score": scores}))
        found += list(scores[sent["truth"] == 1] >= 0.5)
        ids = team.review(700)
        assert len(set(ids)) == 700
    assert all(900 <= n <= 1100 for n in team.report(version="live")["review"]["drawn"].values())
    for version, truth in (("live", team.true_recall), ("shadow", np.mean(found))):
        low, high = team.recall(version=version)[1]
        assert low < truth < high < low + 0.2


def test_the_queue_is_bounded_and_old_ids_leave_the_store():
    team = Team(per_day=10, store=MemoryStore(), outcomes={"horizon": "16d"})
    first = team.predict(10)["id"]
    for _ in range(19):
        team.predict(40)
    assert 14 * 8 <= len(team.waiting()) <= 14 * 12
    team.engine.save()
    stored = b"".join(team.store.scan(b"k", b"l").values())
    assert team.waiting()[0].encode() in stored
    assert not any(b"\xa2" + id_.encode() in stored for id_ in first)
    assert_counts_are_whole(team)


def test_corrections_and_retractions_move_a_case_with_its_weight():
    team = Team()
    team.predict(2000)
    ids = team.review(200)
    before = team.report()["adjusted_matrix"]
    team.send(Records([{"id": id_, "actual": 1 - team.truth[id_]} for id_ in ids]))
    assert team.report()["adjusted_matrix"] == before[::-1]
    lifecycle.retract(team.engine, "m", list(team.truth))
    assert team.waiting() == []
    assert len(team.model.versions[""].lifetime.counts) == 0


def test_outcomes_from_before_the_draw_withhold_only_the_windows_that_hold_them():
    team = Team(review=None, windows={"total": {"lifetime": True}, "day": {"duration": "1d"}})
    team.predict(2000)
    team.label(team.misses + team.hits[:50])
    team.config["models"]["m"]["review"] = {"per_day": 300}
    team.engine.configure(validate(team.config))
    team.label(team.hits[50:])
    team.wait(2)
    team.predict(2000)
    team.review()
    assert team.recall()[0] is None
    assert "before_review" in [warning["code"] for warning in team.report()["warnings"]]
    assert team.recall("day")[0] == pytest.approx(0.7, abs=0.12)
    assert_counts_are_whole(team)


@pytest.mark.parametrize("width", [4, 60])
def test_many_classes_with_no_scores_and_a_guide_that_names_other_things(width):
    random = np.random.default_rng(1)
    truth = random.geometric(3 / width, 4000).clip(max=width)
    predicted = np.where(random.random(4000) < 0.85, truth, truth % width + 1)
    judge = np.where(random.random(4000) < 0.8, truth.astype(str), "unsure")
    monitor = monitor_of(classes=None, review={"per_day": 500, "guide": "judge"})
    monitor.observe_many({"id": range(4000), "prediction": predicted, "judge": judge})
    ids = [int(case["id"]) for case in monitor.review(limit=400)]
    monitor.observe_many({"id": ids, "actual": truth[ids]})
    report = figures(monitor)
    assert "unsure" not in report["classes"]
    assert report["accuracy"] == pytest.approx(np.mean(truth == predicted), abs=0.04)
    assert np.mean(truth[ids] != predicted[ids]) > 0.25  # the guide has steered it to the errors


def test_a_guide_that_never_comes_is_pointed_out():
    team = Team(guide="jugde")
    team.predict(500)
    team.review()
    assert [warning["code"] for warning in team.report()["warnings"]] == ["guide_never_sent"]


@pytest.mark.parametrize(
    "more", [{"weight": "w"}, {"outcomes": {"sampled_by": "prediction"}}, {"multilabel": True}]
)
def test_other_ways_to_weight_are_refused_beside_it(more):
    with pytest.raises(ConfigError, match="review"):
        validate(config(review={"per_day": 300}, **more))

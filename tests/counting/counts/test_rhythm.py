import numpy as np
import pytest

from monitor.counting.counts.rhythm import Calendar, Rhythm, slots_of
from monitor.counting.counts.tiers import DAY, HOUR
from tests.support.feeds import MONDAY, WEEK, every, in_office_hours


def live(times, backfilled=()):
    calendar = Calendar.of(slots_of(np.asarray(times)))
    return Rhythm(calendar).with_backfill(np.asarray(backfilled))


def alarms(times, backfilled=()):
    """The times at which a silence began that was then too long."""
    gaps = np.diff(times)
    return [
        times[index]
        for index in np.flatnonzero(gaps >= HOUR)
        if gaps[index] >= live(times[: index + 1], backfilled).allowed_silence(times[index])
    ]


def on_days(times, *days):
    return times[np.isin((times - MONDAY) // DAY % 7, days)]


FEEDS = {
    "office hours": in_office_hours(every(600, weeks=4)),
    "a daily batch": every(DAY, weeks=5) + 2 * HOUR,
    "a batch each weekday": on_days(every(DAY, weeks=5), 0, 1, 2, 3, 4),
    "a weekly batch": every(WEEK, weeks=20),
    "one day of labelling a week": on_days(in_office_hours(every(600, weeks=8)), 4),
}


@pytest.mark.parametrize("name", FEEDS)
@pytest.mark.parametrize("first_day", [0, 2, 4])
def test_a_regular_feed_raises_no_alarm_whichever_day_it_begins(name, first_day):
    times = FEEDS[name]
    assert alarms(times[times >= MONDAY + first_day * DAY + 1]) == []


@pytest.mark.parametrize("per_day", [5, 30, 200])
def test_events_at_random_times_raise_no_alarm(per_day):
    times = MONDAY + np.sort(np.random.default_rng(0).uniform(0, 28 * DAY, 28 * per_day))
    assert alarms(times) == alarms(in_office_hours(times)) == []


@pytest.mark.parametrize("day", range(5))
def test_a_one_day_holiday_raises_no_alarm(day):
    times = in_office_hours(every(600, weeks=4))
    assert alarms(times[(times - MONDAY) // DAY != 14 + day]) == []


@pytest.mark.parametrize(
    ("times", "at_most"),
    [
        (every(60, weeks=2), HOUR),
        (in_office_hours(every(60, weeks=2 + 1.45 / 7)), 5 * HOUR),  # until Tuesday morning
        (FEEDS["office hours"], 7 * DAY),
        (FEEDS["a daily batch"], 3 * DAY),
        (FEEDS["a weekly batch"], 18 * DAY),
        (every(60, weeks=0.01), 10 * DAY),
    ],
)
def test_the_allowed_silence_follows_the_feed(times, at_most):
    assert at_most / 2 < live(times).allowed_silence(times[-1]) <= at_most


def test_one_outage_does_not_become_the_rhythm():
    times = every(600, weeks=7)
    times = times[(times < MONDAY + 15 * DAY) | (times > MONDAY + 18 * DAY)]
    assert live(times).allowed_silence(times[-1]) == HOUR


def test_a_backfill_teaches_a_feed_that_goes_on_like_it():
    times = every(600, weeks=2.02)
    past, since = np.split(times, [times.searchsorted(MONDAY + 2 * WEEK)])
    assert live(since, past).allowed_silence(since[-1]) == HOUR
    assert live(since).allowed_silence(since[-1]) > WEEK


@pytest.mark.parametrize("step", [HOUR, DAY, WEEK])
def test_a_backfill_of_steady_events_does_not_mislead_about_their_delivery_in_batches(step):
    assert alarms(every(step, weeks=step * 30 / WEEK) + 2 * WEEK, every(600, weeks=2)) == []


def test_a_backfill_may_come_in_any_order():
    times = np.random.default_rng(0).permutation(in_office_hours(every(600, weeks=30)))
    in_pieces = Rhythm()
    for piece in np.array_split(times, 7):
        in_pieces = in_pieces.with_backfill(piece)
    assert in_pieces == Rhythm().with_backfill(np.sort(times))
    assert len(in_pieces.backfilled.bits) <= 1201


def test_arrivals_after_the_clock_has_gone_back_are_still_learned():
    rhythm = Rhythm().with_arrival(MONDAY + 400 * DAY)
    for now in (times := every(HOUR, weeks=0.1)):
        rhythm = rhythm.with_arrival(now)
    assert rhythm == live(times)

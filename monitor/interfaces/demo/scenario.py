"""The demo's story: a healthy past, a fault in one client, the alert, and the recovery."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import httpx
from rich.console import Console
from rich.live import Live

from monitor.core.errors import EvalmonError
from monitor.interfaces.client import Client
from monitor.interfaces.demo import service
from monitor.interfaces.demo.screen import Screen
from monitor.interfaces.demo.traffic import FAULT, Traffic


class _FaultTimes(NamedTuple):
    """When the fault starts and ends, in seconds into a cycle that repeats."""

    start: float
    end: float
    cycle: float


_LOCAL_FAULT = _FaultTimes(8, 28, 180)
# For a monitor that Prometheus scrapes, the fault must last for several scrapes and evaluations.
_REMOTE_FAULT = _FaultTimes(120, 240, 240)
_PAGES_A_SECOND = 200
_PAUSE_SECONDS = 0.25
_LONGEST_STEP_SECONDS = 5.0
# History's finest bucket is a minute, so a chart or an explanation needs a past to start from.
_PAST_MINUTES, _PAST_PAGES = 60, 36_000


def _stream(
    traffic: Traffic, client: Client, console: Console, schedule: _FaultTimes
) -> Iterator[float]:
    """Send traffic for ever, and yield the seconds since the start after each step."""
    faulty, seconds, start = False, 0.0, time.monotonic()
    console.print(f"Streaming {_PAGES_A_SECOND} predictions a second. Outcomes follow by id.")
    while True:
        time.sleep(_PAUSE_SECONDS)
        # On a busy machine a step takes longer, so it sends more pages to keep the same rate.
        before, seconds = seconds, time.monotonic() - start
        pages = round(_PAGES_A_SECOND * min(seconds - before, _LONGEST_STEP_SECONDS))
        if faulty != (schedule.start <= seconds % schedule.cycle < schedule.end):
            faulty = not faulty
            message = f"Fault injected: {FAULT}." if faulty else "Fault mended."
            console.print(f"{seconds:4.0f}s  {message}", style="bold yellow")
        traffic.send(client, pages, faulty, seconds)
        yield seconds


def send_traffic(url: str) -> None:
    """Send the traffic to a monitor that is already running, until stopped."""
    with Client(url, model="phishing") as client:
        for _ in _stream(
            Traffic(), client, Console(highlight=False, soft_wrap=True), _REMOTE_FAULT
        ):
            pass


def run_locally(listen: str) -> None:
    """Start a service, send it traffic, and show what it finds.

    On a terminal this runs until it is stopped. Otherwise it ends after one alert has fired and
    resolved.
    """
    console = Console(highlight=False, soft_wrap=True)
    state, explained = "no_data", False
    console.print("Training a logistic regression on the phishing data that ships with river.")
    traffic = Traffic()
    with (
        service.running(listen) as url,
        Client(url) as client,
        httpx.Client(base_url=url, trust_env=False, timeout=30) as http,
        Live(console=console, transient=True) as live,
    ):
        console.print(f"Backfilling {_PAST_MINUTES} healthy minutes: {_PAST_PAGES:,} predictions.")
        past = traffic.past(_PAST_MINUTES * 60, _PAST_PAGES, time.time())
        http.post("/api/v1/events?backfill=true", json=past).raise_for_status()
        console.print(f"Live page: {url}/  Metrics: {url}/metrics  Ctrl-C stops.", style="bold")
        for seconds in _stream(traffic, client, console, _LOCAL_FAULT):
            live.update(screen := Screen.fetch(http))
            if screen.alert["state"] != state:
                state = screen.alert["state"]
                console.print(f"{seconds:4.0f}s  {screen.line()}")
            if state == "firing" and not explained and screen.alert["explanation"]:
                explained = True
                console.print(f"       {screen.alert['explanation']}", style="bold red")
                console.print(f"       {screen.alert['url']}")
            if explained and state == "ok":
                if not console.is_terminal:
                    return
                explained = False
            if seconds > _LOCAL_FAULT.cycle and not console.is_terminal:
                raise EvalmonError("the demo's alert did not fire, explain itself and resolve")

"""The demo's traffic over time: healthy and faulty phases in turn."""

import time
from collections.abc import Iterator
from itertools import count

import httpx
from rich.console import Console
from rich.live import Live

from monitor.client import Client
from monitor.demo import service
from monitor.demo.screen import Screen
from monitor.demo.traffic import FAULT, Traffic
from monitor.errors import EvalmonError

_STEP = 0.25
_PAGES_PER_STEP = 100
_PHASE_SECONDS = 12.0
# Long enough to show at Prometheus's usual pace.
_REMOTE_PHASE_SECONDS = 120.0
_TIMEOUT = 120.0


def _stream(client: Client, console: Console, phase: float) -> Iterator[float]:
    """Send traffic without end, and give the seconds so far after each step."""
    traffic, faulty, start = Traffic(), False, time.monotonic()
    console.print(
        f"Streaming {_PAGES_PER_STEP / _STEP:.0f} predictions a second. Outcomes follow by id."
    )
    for step in count():
        seconds = step * _STEP
        if faulty != (seconds // phase % 2 == 1):
            faulty = not faulty
            message = f"Fault injected: {FAULT}." if faulty else "Fault mended."
            console.print(f"{seconds:4.0f}s  {message}", style="bold yellow")
        traffic.send(client, _PAGES_PER_STEP, faulty, seconds)
        yield seconds
        time.sleep(max(0.0, start + seconds + _STEP - time.monotonic()))


def send_traffic(url: str) -> None:
    """Send the traffic to a monitor that is already running, until stopped."""
    with Client(url, model="phishing") as client:
        for _ in _stream(client, Console(highlight=False, soft_wrap=True), _REMOTE_PHASE_SECONDS):
            pass


def run_locally(listen: str) -> None:
    """Run the service and watch it: on a terminal until stopped, otherwise through one incident."""
    console, state, fired = Console(highlight=False, soft_wrap=True), "no_data", False
    console.print("Training a logistic regression on the phishing data that ships with river.")
    with (
        service.running(listen) as url,
        Client(url) as client,
        httpx.Client(base_url=url, trust_env=False, timeout=30) as http,
        Live(console=console, transient=True) as live,
    ):
        console.print(f"Live page: {url}/  Metrics: {url}/metrics  Ctrl-C stops.", style="bold")
        for seconds in _stream(client, console, _PHASE_SECONDS):
            live.update(screen := Screen.fetch(http))
            if screen.alert["state"] != state:
                state = screen.alert["state"]
                fired |= state == "firing"
                console.print(f"{seconds:4.0f}s  {screen.line()}")
            if not console.is_terminal:
                if fired and state == "ok":
                    return
                if seconds > _TIMEOUT:
                    raise EvalmonError("the demo's alert did not fire and resolve")

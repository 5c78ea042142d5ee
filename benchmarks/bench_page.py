"""How soon the live page is usable, with 400 days of history and 100 segment values."""

import statistics
import time

from playwright.sync_api import sync_playwright

from benchmarks import load
from benchmarks.bench_history import MODEL, fill
from benchmarks.harness import Result, scratch
from tests.support.basics import program
from tests.support.servers import Service

VIEWS = {"first window": "", "400 days": "from=", "one value": "from=&segment=country&value=7"}


def visit(browser, service, query):
    """In a tab with no cache: seconds until the charts and the findings, and the service's CPU."""
    with browser.new_context() as context:
        page = context.new_page()
        start, spent = time.perf_counter(), load.cpu_seconds(service)
        page.goto(f"{service.url}/?{query}")
        times = []
        for part in ("#recall .plot", "#verdicts .verdict"):
            page.wait_for_function(
                "part => document.querySelector(part)", arg=part, timeout=120_000
            )
            times.append(time.perf_counter() - start)
        return *times, load.cpu_seconds(service) - spent


def run():
    with scratch() as folder, sync_playwright() as playwright:
        fill(folder / "data", MODEL)
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        with Service(folder, {"models": {"m": MODEL}}) as service:
            for name, query in VIEWS.items():
                rounds = [visit(browser, service, query) for _ in range(3)]
                usable, whole, cpu = map(statistics.median, zip(*rounds, strict=True))
                detail = f"findings after {whole:.1f} s; {cpu:.1f} s of the service's CPU for both"
                yield Result(f"page: seconds until usable, {name}", usable, detail, at_most=1.2)

"""A pytest plugin that splits the tests into two tiers by what they do, so none needs a label.

With `--tier quick`, a test is stopped as soon as it, or one of its fixtures, tries to start a
process: a server, a browser, a database, a broker or any other program. `--tier rest` then runs
every test that the last quick run did not pass. Without the option, every test runs.

A test marked `smoke` may start processes in the quick tier too. One marked `long` is a further or
larger run of what quick tests cover already, and is left for the second tier. With `long(quick=2)`,
the quick tier has its first two sets of parameters.
"""

import sys
from collections import Counter

import pytest

REASON = "starts a process or takes long, so `make test-all` runs it"
# Python's audit events for the ways to start a process.
STARTS = {"os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}
PASSED = "evalmon/passed-in-quick-tier"  # a key in pytest's cache

_one_process_only = False


def needs_another_process():
    """Leave the current test for the second tier, if this is a run of the first."""
    if _one_process_only:
        pytest.skip(REASON)


def pytest_addoption(parser):
    parser.addoption(
        "--tier",
        choices=["quick", "rest"],
        help="quick: the tests that run in one process. rest: all that the last quick run left.",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "smoke: may start processes even in the quick tier")
    config.addinivalue_line("markers", "long(quick): a further run of what a quick test covers")
    if tier := config.getoption("tier"):
        config.pluginmanager.register(QuickTier() if tier == "quick" else RemainingTier())


class QuickTier:
    def __init__(self):
        self.passed = set()
        sys.addaudithook(lambda event, _: event in STARTS and needs_another_process())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        global _one_process_only
        _one_process_only = item.get_closest_marker("smoke") is None
        try:
            return (yield)
        finally:
            _one_process_only = False

    def pytest_collection_modifyitems(self, items):
        seen = Counter()
        for item in items:
            if marker := item.get_closest_marker("long"):
                seen[test := item.nodeid.partition("[")[0]] += 1
                if seen[test] > marker.kwargs.get("quick", 0):
                    item.add_marker(pytest.mark.skip(REASON))

    def pytest_report_teststatus(self, report):
        """Count these tests apart, so that they do not bury the ones that really are skipped."""
        if report.skipped and REASON in str(report.longrepr):
            return "left for `make test-all`", "", ""
        return None

    def pytest_runtest_logreport(self, report):
        if not report.passed:
            self.passed.discard(report.nodeid)
        elif report.when == "call":
            self.passed.add(report.nodeid)

    def pytest_sessionfinish(self, session):
        if not hasattr(session.config, "workerinput"):  # a worker of xdist sees only its share
            session.config.cache.set(PASSED, sorted(self.passed))


class RemainingTier:
    def pytest_collection_modifyitems(self, config, items):
        passed = set(config.cache.get(PASSED, []))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]

"""What the tests of deploy/ share."""

import subprocess

from typer.main import get_command

from monitor.interfaces.cli.main import app
from tests.support.basics import HOSTILE, ROOT, program, unavailable

EXAMPLE = ROOT / "tests/support/every_kind.yaml"
# Text that PromQL, a Go template, a regular expression or Grafana would take for its own.
TRICKY = [*HOSTILE, "{{ $labels.job }}{", "$model [[model]] it's (é|.*", "\x7f\U000e0001"]


def tool(name, *arguments, fails=False, **options):
    """Run an outside program. Gives its output or, if it should fail, its complaint."""
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stdout + done.stderr if fails else done.stdout


def node_modules(package):
    """The folder in which .ci/tools puts this package of npm's."""
    modules = ROOT / ".tools/node/node_modules"
    if not (modules / package).exists():
        unavailable(f"{package} is not installed: .ci/tools installs it")
    return modules


def parses(words):
    """Whether evalmon has this subcommand and takes these flags. Nothing is run."""
    name, *flags = words
    return get_command(app).commands[name].make_context(name, flags).args == []


def pairs(hits=0, misses=0, false_alarms=0, passes=0, classes=("legit", "fraud"), **more):
    """Events that make a confusion matrix."""
    no, yes = classes
    cells = [(yes, yes, hits), (yes, no, misses), (no, yes, false_alarms), (no, no, passes)]
    return [{"actual": a, "prediction": p, **more} for a, p, count in cells for _ in range(count)]

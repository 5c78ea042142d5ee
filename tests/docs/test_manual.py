"""Every command, config and Python example of the README, the tutorial and the guides is run.

A page's blocks run in order, in a folder of their own. A config is saved under the name in its
first comment, and checked. A `text` block must match the output of the block before it, in which
`...` stands for anything. The monitor gets a free port in place of 8750. The recipes need data of
their own, so `test_recipes.py` runs those.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.basics import EVALMON, ROOT, eventually, program
from tests.support.servers import Server, Webhook

GUIDES = [ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]
PAGES = [ROOT / "README.md", *(page for page in GUIDES if page.name != "recipes.md")]
# `make demo` has a test of its own, and `make test` is what runs these, so they are only looked up.
SHELL = """
make() {{ command make --dry-run -C {root} "$@"; }}
evalmon() {{
    case $1 in send|backup|accept|forget) set -- "$@" --url {url};; esac
    {evalmon} "$@"
}}
"""


class Reader(Server):
    """Someone who follows a page, with the monitor in another terminal."""

    def __init__(self, folder, webhook):
        super().__init__(folder)
        (folder / "examples").symlink_to(ROOT / "examples")
        (folder / ".venv/bin").mkdir(parents=True)
        (folder / ".venv/bin/activate").touch()
        urls = {f"{name}_WEBHOOK_URL": webhook for name in ("SLACK", "RISK", "PLATFORM")}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.popen = {"cwd": folder, "env": os.environ | urls | {"PATH": path}}
        self.python, self.configs = "", []

    def command(self):
        return [*EVALMON, *self.serving, "--listen", self.address]

    def run(self, *command):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, stdin=subprocess.DEVNULL, **options, **self.popen)

    def sh(self, code):
        before, serve, arguments = code.replace("\\\n", "").partition("evalmon serve")
        if "export.json" in code:
            self.label_in_label_studio()
        places = {"root": shlex.quote(str(ROOT)), "url": self.url, "evalmon": shlex.join(EVALMON)}
        done = self.run("bash", "-ec", SHELL.format(**places) + before)
        if serve:
            self.serving = ["serve", *shlex.split(arguments)]
            self.restart() if self.process else self.start()
        return done

    def yaml(self, code):
        named = re.match(r"# (\S+\.yaml)\n", code)
        (path := self.folder / (named[1] if named else "example.yaml")).parent.mkdir(exist_ok=True)
        path.write_text(code)
        self.configs = [path] if "models:" in code else [*self.configs, path]
        return self.run(*EVALMON, "check", *(f"--config={each}" for each in self.configs))

    def py(self, code):
        """Run an example after those before it, as in a notebook."""
        self.python += code
        return self.run(sys.executable, "-c", self.python)

    def label_in_label_studio(self):
        result = {"from_name": "verdict", "type": "choices", "value": {"choices": ["fine"]}}
        tasks = json.loads((self.folder / "tasks.json").read_text())
        export = [{"id": 1, "data": task, "annotations": [{"result": [result]}]} for task in tasks]
        self.write("export.json", json.dumps(export))


def missing_lines(expected, output):
    patterns = (".*".join(map(re.escape, line.split("..."))) for line in expected.splitlines())
    return [pattern for pattern in patterns if not re.search(pattern, output)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_can_be_followed(page, tmp_path):
    program("curl"), program("make")
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack.enter_context(Webhook()).url)
        stack.callback(lambda: reader.process and reader.__exit__())
        text = page.read_text().replace("127.0.0.1:8750", reader.address)
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)
        assert blocks
        for (language, code), (after, expected) in zip(
            blocks, [*blocks[1:], ("", "")], strict=True
        ):
            if language == "text":
                continue
            follow = {"sh": reader.sh, "yaml": reader.yaml, "python": reader.py}[language]
            expected = expected if after == "text" else ""
            done = follow(code)
            assert done.returncode == 2 * expected.startswith("error:"), (code, done.stdout)
            if "/incidents" in code:  # an alert waits for the next evaluation
                eventually(lambda e=expected, c=code: not missing_lines(e, reader.sh(c).stdout))
            else:
                assert not missing_lines(expected, done.stdout), done.stdout


def test_the_tutorial_and_the_guides_can_be_read_in_an_hour():
    assert sum(len(page.read_text().split()) for page in GUIDES) <= 12_000

import pytest

from monitor.config.load import load
from monitor.config.reload import ConfigFiles
from monitor.core.errors import ConfigError


def team(name, limit=0.5):
    return (
        f"models:\n  {name}: {{classes: [0, 1], windows: {{w: {{last: 10}}}}}}\n"
        f"alerts:\n  - {{name: Low, metric: recall, window: w, below: {limit}}}\n"
    )


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.yaml").write_text(text)
    return [folder / f"{name}.yaml" for name in files]


def limits(config):
    return {config.model_of(rule): rule.below for rule in config.alerts}


def test_files_merge_and_each_rule_keeps_the_model_of_its_file(tmp_path):
    shared = "evaluation_interval: 1m\nalerts:\nlimits: {versions: 3}"
    files = write(tmp_path, a=team("a", 0.1), b=team("b", 0.2) + "limits: {classes: 9}", c=shared)
    (tmp_path / ".#a.yaml").write_text("an editor's lock")
    config = load(files)
    assert limits(config) == {"a": 0.1, "b": 0.2}
    assert (config.evaluation_interval, config.limits.versions, config.limits.classes) == (60, 3, 9)
    assert load(tmp_path) == config


@pytest.mark.parametrize(
    "text",
    [
        "models: {x: {}}",
        "retire_after: 1d",
        "limits: {versions: 3}",
        "notify: [{name: pager, webhook: 'http://127.0.0.1:1'}]",
    ],
)
def test_a_name_defined_twice_is_an_error_with_both_places(tmp_path, text):
    with pytest.raises(ConfigError, match=r"b\.yaml:2: .* already defined at .*a\.yaml:1"):
        load(write(tmp_path, a=text, b="\n" + text))


def test_a_mistake_is_placed_in_its_own_file(tmp_path):
    with pytest.raises(ConfigError, match=r"b\.yaml:4: alerts\[0\].*70%"):
        load(write(tmp_path, a="\n\n" + team("a"), b=team("b", 70)))
    again = "alerts: [{name: Low, model: a, no_outcomes_for: 1h}]"
    with pytest.raises(ConfigError, match=r"b\.yaml:1: .*another alert of this name"):
        load(write(tmp_path, a=team("a"), b=again))


@pytest.mark.parametrize("broken", ["models: [", team("a", 70), team("b")])
def test_at_a_reload_a_broken_file_keeps_its_content_and_the_others_change(tmp_path, broken):
    write(tmp_path, a=team("a"), b=team("b"))
    files = ConfigFiles.load(tmp_path)
    write(tmp_path, a=broken, b=team("b", 0.9), c=team("c"))
    files = files.reloaded(lambda _: None)
    assert limits(files.config) == {"a": 0.5, "b": 0.9, "c": 0.5}
    assert len(files.problems) == 1 and "a.yaml" in files.problems[0]
    with pytest.raises(ConfigError, match=r"a\.yaml"):
        files.reloaded(lambda _: None)
    (tmp_path / "a.yaml").unlink()
    files = files.reloaded(lambda _: None)
    assert (list(files.config.models), files.problems) == (["b", "c"], [])

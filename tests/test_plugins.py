"""Loading plugins, whatever they register. Each interface's own tests use its example."""

import importlib
import os
import subprocess
import sys

import pytest
from studies import DEFAULTS, write_study
from support import cli

import steinerscale
from steinerscale import plugin_loading
from steinerscale.analysis.interfaces import ANALYSES
from steinerscale.plugins import PluginError, load_plugins, unload_plugins
from steinerscale.registry import Registry
from steinerscale.running.job import run_study
from steinerscale.study import load_study

PLUGIN = """\
from steinerscale.registry import Registry
{top}

@Registry("thing", []).register
class Thing:
    name = "{name}"

    def value(self):
        return {value}
"""
THINGS = Registry("thing", [])


@pytest.fixture(autouse=True)
def nothing_loaded():
    yield
    unload_plugins()


def write(path, value="1", name="mine", top=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PLUGIN.format(value=value, name=name, top=top))
    return path


def test_a_study_names_a_file_beside_itself(tmp_path):
    file = write(tmp_path / "my-plugin.py")
    assert load_study(write_study(tmp_path, plugins=[file.name])).plugins == (str(file),)
    assert THINGS["mine"].value() == 1
    assert THINGS.origin("mine").name == "my-plugin.py"


def test_an_edit_is_loaded_even_with_the_same_size_and_time(tmp_path):
    file = write(tmp_path / "mine.py")
    load_plugins(file)
    before, first, times = THINGS.origin("mine").digest, THINGS["mine"], file.stat()
    load_plugins(file)
    assert THINGS["mine"] is first
    write(file, "2", "also")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    load_plugins(file)
    assert (list(THINGS), THINGS["also"].value()) == (["also"], 2)
    assert THINGS.origin("also").digest != before


def test_the_digest_covers_imported_neighbours_but_not_place_or_line_endings(tmp_path):
    def load(folder, helper, newline):
        file = write(tmp_path / folder / "mine.py", "helper.X", top="import helper")
        file.write_text(file.read_text(), newline=newline)
        (file.parent / "helper.py").write_text(f"X = {helper}\n", encoding="utf-8-sig")
        (file.parent / "unrelated.py").write_text(folder)
        load_plugins(file)
        assert THINGS["mine"].value() == helper
        return THINGS.origin("mine").digest

    assert load("a", 1, "\n") == load("b", 1, "\r\n") != load("c", 2, "\n")


def test_a_file_does_not_stand_in_for_a_library(tmp_path):
    (tmp_path / "fractions.py").write_text("raise RuntimeError")
    load_plugins(write(tmp_path / "statistics.py", "statistics.mean([1, 3])", top="import fractions, statistics"))
    assert THINGS["mine"].value() == 2


def test_another_process_runs_the_source_that_was_loaded(tmp_path):
    """As a Slurm job does, which may start days after the edit."""
    file = write(tmp_path / "mine.py", "__import__('helper').X", top="def later(): import helper")
    (tmp_path / "helper.py").write_text("X = 1")
    load_plugins(file)
    data = plugin_loading.pickle_with_plugins(THINGS["mine"])
    file.unlink()
    (tmp_path / "helper.py").write_text("X = 2")
    program = (
        "import sys; from steinerscale import plugin_loading, registry\n"
        "thing = plugin_loading.unpickle_with_plugins(sys.stdin.buffer.read())\n"
        "print(thing.value(), registry.Registry('thing', []).origin('mine').digest)"
    )
    done = subprocess.run([sys.executable, "-c", program], input=data, capture_output=True, cwd=tmp_path, check=True)
    assert done.stdout.decode().split() == ["1", THINGS.origin("mine").digest]


ENGINE = """
import os
from steinerscale.plugins import ENGINES, EngineBackend, Reply, SequentialEngine

@ENGINES.register
class Mine(EngineBackend):
    name, loads_weights = "mine", True

    def start(self, source, options, longest):
        return SequentialEngine("mine", lambda request: Reply(request.id, f"{os.getpid()} FINAL: 4", "stop"))
"""


def test_a_worker_runs_the_plugin_as_it_was_when_the_study_was_read(tmp_path):
    (file := tmp_path / "mine.py").write_text(ENGINE)
    study = load_study(DEFAULTS | {"plugins": file, "engine": "mine", "rounds": 1})
    file.write_text(ENGINE.replace("FINAL: 4", "FINAL: 5"))
    assert run_study(study, tmp_path / "logs").exit_status == 0
    replies = steinerscale.read_logs(tmp_path / "logs")
    assert set(replies["answer"]) == {"4"}
    assert not replies["response"].str.startswith(f"{os.getpid()} ").any()


def test_an_installed_package_is_loaded_by_its_entry_point(tmp_path, monkeypatch, request):
    write(tmp_path / "my_lab/voting.py", "X", top="from .numbers import X")
    (tmp_path / "my_lab/__init__.py").touch()
    (tmp_path / "my_lab/numbers.py").write_text("X = 7")
    (info := tmp_path / "my_lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[steinerscale.plugins]\nvoting = my_lab.voting\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugin_loading._installed.cache_clear()
    request.addfinalizer(plugin_loading._installed.cache_clear)
    assert THINGS.named("mine").value() == 7
    assert set(THINGS.origin("mine").sources) == {"my_lab", "my_lab.voting", "my_lab.numbers"}


def test_a_module_that_the_user_imports_and_reloads_is_a_plugin_too(tmp_path, monkeypatch):
    file = write(tmp_path / "by_hand.py")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("by_hand")
    before = THINGS.origin("mine").digest
    write(file, "22")
    importlib.reload(module)
    assert THINGS["mine"].value() == 22
    assert THINGS.origin("mine").digest != before


def test_a_class_in_a_notebook_works_but_cannot_be_recorded():
    exec(PLUGIN.format(value=3, name="mine", top=""), {"__name__": "__main__"})  # noqa: S102
    assert THINGS["mine"].value() == 3
    with pytest.raises(PluginError, match="Move it to a file"):
        THINGS.origin("mine")


def test_a_built_in_name_is_refused(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "from steinerscale.plugins import ANALYSES\n@ANALYSES.register\nclass Mine:\n    name = 'scaling'\n"
    )
    with pytest.raises(PluginError, match=r"mine cannot replace the built-in .* 'scaling'"):
        load_plugins(file)
    assert type(ANALYSES["scaling"]).__module__.startswith("steinerscale.")


def test_one_study_cannot_define_a_name_twice_but_the_next_study_can(tmp_path):
    one, two = write(tmp_path / "one.py", "1"), write(tmp_path / "two.py", "2")
    with pytest.raises(PluginError, match="defined by both one and two"):
        load_plugins([one, two])
    for file, value in ((two, 2), (one, 1), (two, 2)):
        load_plugins(file)
        assert THINGS["mine"].value() == value


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("1 / 0", r"mine.py failed to load: ZeroDivisionError.*mine.py, line 10"),
        ("raise SystemExit", "mine.py failed to load: SystemExit"),
        ("def (", r"cannot be read: SyntaxError.*line 10"),
    ],
)
def test_a_broken_plugin_is_named_and_leaves_nothing(tmp_path, ending, message):
    file = write(tmp_path / "mine.py")
    file.write_text(file.read_text() + ending)
    with pytest.raises(PluginError, match=message):
        load_plugins(file)
    assert not THINGS


@pytest.mark.parametrize("name", ["absent.py", "absent", "absent.too", "a/folder", "sys"])
def test_a_missing_plugin_is_named(name):
    with pytest.raises(PluginError, match=name):
        load_study(DEFAULTS | {"plugins": name})


def test_an_exception_names_the_plugin_the_item_and_the_line(tmp_path):
    load_plugins(write(tmp_path / "mine.py", "{}['key']"))
    message = r"The thing 'mine' of the plugin mine.py failed on item q7: KeyError: 'key' \(.*mine.py, line 9\)"
    with pytest.raises(PluginError, match=message), THINGS.blame("mine", "q7"):
        THINGS["mine"].value()
    with pytest.raises(KeyError), THINGS.blame("built in"):
        raise KeyError


def test_only_the_user_loads_a_plugin_never_the_log(tmp_path):
    file, logs = write(tmp_path / "mine.py"), tmp_path / "logs"
    steinerscale.run(DEFAULTS | {"plugins": file, "models": ["alpha", "beta"]}, logs)
    unload_plugins()
    steinerscale.read_logs(logs)
    for command in (["status"], ["show"], ["regrade"], ["compare"], ["analyze", "--tables-only", "--out", tmp_path]):
        cli(*command, logs)
        assert not THINGS
        if command != ["status"]:
            cli(*command, logs, "--plugin", file)
            assert list(THINGS) == ["mine"]
            unload_plugins()


def test_a_next_pilot_keeps_the_plugins_and_says_so(tmp_path):
    file, logs = write(tmp_path / "mine.py"), tmp_path / "logs"
    steinerscale.run(DEFAULTS | {"plugins": file, "tasks": "sample_arithmetic", "limit": 20, "rounds": 1}, logs)
    unload_plugins()
    assert "runs the code under its `plugins`" in steinerscale.forecast(logs, out=tmp_path).text
    assert not THINGS
    assert load_study(tmp_path / "next-pilot-1.yaml").plugins == (str(file),)

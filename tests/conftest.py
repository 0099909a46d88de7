import gc
import os
import signal

import pytest
from hypothesis import settings
from support import SHARED, require

from steinerscale.plugin_loading import unload_plugins

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
os.environ["STEINERSCALE_DATA"] = str(SHARED / "data")  # So that no test downloads a benchmark.

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background commands with Ctrl-C ignored.
gc.set_threshold(50_000)  # As the command does. With torch loaded, each full search for cycles is slow.

SLOWEST_FILES = (
    "test_installing.py",
    "test_kills.py",
    "test_manual.py",
    "test_signals.py",
    "test_real_studies.py",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no process is left to finish one alone."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture(autouse=True, scope="module")
def plugins_stay_in_their_test_file():
    yield
    unload_plugins()


@pytest.fixture
def no_figures(monkeypatch):
    """Reports without their figures, which take most of a small report's time."""
    monkeypatch.setattr("steinerscale.reporting.view.Shown.charts", [])
    monkeypatch.setattr("steinerscale.parallel._spare_cores", lambda: 0)


@pytest.fixture
def offline(monkeypatch):
    """No downloads. The Hub's library reads the variable once, on import, which must therefore come first."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="session")
def shared():
    """The folder of public benchmarks and published outputs, beside the checkout."""
    require((SHARED / "data").is_dir(), "the public benchmarks are not beside the checkout")
    return SHARED

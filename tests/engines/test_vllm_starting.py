"""What is checked before vLLM loads, and what is changed after it has failed to. Neither needs vLLM."""

import shutil
import sysconfig

import pytest
from support import require

from steinerscale.engines import vllm
from steinerscale.errors import SteinerscaleError

TOO_MANY = "max_num_seqs (1024) exceeds available Mamba cache blocks (310). Please lower max_num_seqs to at most 310 or"
TOO_FINE = "ValueError: Invalid prefix_match_unit=16; partial cache hits would be disabled"


@pytest.mark.parametrize(
    ("output", "given", "changes"),
    [
        (TOO_MANY, {}, {"max_num_seqs": 310}),
        (TOO_MANY, {"max_num_seqs": 1024}, {}),
        (TOO_FINE, {}, {"prefix_match_unit": None}),
        (TOO_FINE, {"prefix_match_unit": 16}, {}),
        ("decrease `max_model_len` or `max_num_seqs`", {}, {}),
    ],
)
def test_only_a_default_is_corrected(output, given, changes):
    assert vllm.correction(output, given) == changes
    assert vllm.correction(output, given | changes) == {}


@pytest.fixture
def with_triton(monkeypatch):
    monkeypatch.setattr(vllm, "find_spec", lambda name: True)
    for variable in ("CC", "CPATH", "C_INCLUDE_PATH"):
        monkeypatch.delenv(variable, raising=False)


def test_a_missing_compiler_is_named_with_its_fix(with_triton, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SteinerscaleError, match=r"no gcc or clang\. Install gcc"):
        vllm.check_triton_can_compile()


def test_python_h_is_looked_for_wherever_the_compiler_looks(with_triton, monkeypatch, tmp_path):
    require(shutil.which("gcc"), "gcc is not installed")
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path / "absent"))
    with pytest.raises(SteinerscaleError, match=r"cannot read Python\.h .* Install python3\.\d+-dev"):
        vllm.check_triton_can_compile()
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("CPATH", str(tmp_path))
    vllm.check_triton_can_compile()

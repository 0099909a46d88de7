# Sourced by scripts/quickstart and scripts/test, from the repository's root.

export HF_HUB_DISABLE_TELEMETRY=1 VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONDONTWRITEBYTECODE # importing torch without cached bytecode takes several times as long

# install_with EXTRAS: makes .venv hold the project with those extras, unless it does already.
install_with() {
  local stamp=".venv/installed-$1" python
  cmp -s pyproject.toml "$stamp" && return
  if [[ ! -x .venv/bin/python ]]; then
    for python in "${PYTHON:-python3}" python3.13 python3.12 python3.11 ""; do
      [[ -n $python ]] || { echo "error: steinerscale needs Python 3.11 or later. Name one with PYTHON=..." >&2; exit 1; }
      "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    "$python" -m venv .venv
  fi
  echo "Installing steinerscale[$1] into .venv" >&2
  # The release of torch that the tests are run with, unless the environment has its own.
  .venv/bin/python -m pip show -q torch 2>/dev/null || .venv/bin/python -m pip install -q --no-compile "torch==2.13.0"
  if [[ $1 == *dev* ]]; then # The tests need uv anyway, and it installs several times faster.
    .venv/bin/python -m pip install -q uv
    .venv/bin/uv pip install -q --python .venv/bin/python -e ".[$1]"
  else
    .venv/bin/python -m pip install -q --no-compile -e ".[$1]"
  fi
  cp pyproject.toml "$stamp"
}

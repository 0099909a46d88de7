"""`fetch` against a small Hub on loopback, whose model gets a new commit after the log has pinned it."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from studies import write_study
from support import steinerscale

OLD, NEW = "a" * 40, "b" * 40
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
# What a run does up to the point of reading the weights.
FIND_WEIGHTS = """
from pathlib import Path
from steinerscale.engines.local.hub import fetch_model
from steinerscale.logs.catalog import Catalog
from steinerscale.study import load_study
from steinerscale.running.prepare.grid import build_grid
catalog = Catalog(Path("logs"))
grid = build_grid(load_study("study.yaml"), catalog)
catalog.declare_settings(grid.settings())
print((fetch_model(grid.models[0].source) / "model.safetensors").read_text())
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        _, model, *rest = self.path.split("?")[0].removeprefix("/api/models").strip("/").split("/") + [""] * 3
        commit = rest[1] if rest[1] in (OLD, NEW) else self.server.main
        listing = json.dumps({"id": "org/model", "sha": commit, "siblings": [{"rfilename": name} for name in FILES]})
        body = (f"{rest[2]} at {commit}" if rest[0] == "resolve" else listing).encode()
        self.send_response(200 if model == "model" else 404)
        headers = {"Content-Length": len(body), "X-Repo-Commit": commit, "ETag": sha256(body).hexdigest()}
        for name, value in (headers | ({} if model == "model" else {"X-Error-Code": "RepoNotFound"})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.main = OLD
        server.env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        server.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
        yield server
        server.shutdown()


def weights_found(folder, env):
    return subprocess.check_output([sys.executable, "-c", FIND_WEIGHTS], cwd=folder, env=env, text=True).strip()


def test_the_commit_that_the_log_pinned_is_fetched_and_found_offline(tmp_path, hub):
    study = write_study(tmp_path, models=["org/model"], engine="vllm")
    weights_found(tmp_path, hub.env | {"HF_HOME": str(tmp_path / "another machine")})
    hub.main = NEW
    assert OLD in steinerscale("fetch", study, cwd=tmp_path, env=hub.env).stdout
    assert weights_found(tmp_path, hub.env | {"HF_HUB_OFFLINE": "1"}) == f"model.safetensors at {OLD}"


def test_one_failure_does_not_stop_the_other_downloads(tmp_path, hub):
    tasks = [{"path": "absent.csv", "kind": "number"}, "sample_fermi"]
    study = write_study(tmp_path, tasks=tasks, models=["org/typo", "org/model"], engine="vllm")
    done = steinerscale("fetch", study, cwd=tmp_path, env=hub.env, expect=1)
    assert "Still missing: absent, org/typo." in done.stdout and "sample_fermi.jsonl" in done.stdout
    assert not (tmp_path / "logs").exists()
    write_study(tmp_path, models=["org/model"], engine="vllm")
    assert weights_found(tmp_path, hub.env | {"HF_HUB_OFFLINE": "1"}) == f"model.safetensors at {OLD}"

"""Pinning and fetching, from local folders and from a small Hub on loopback."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from steinerscale.engines import pin
from steinerscale.engines.base import ModelSource
from steinerscale.engines.local import hub
from steinerscale.engines.local.hub import fetch_model, is_local
from steinerscale.errors import SteinerscaleError

COMMIT = "a" * 40
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
NEEDED = ["chat_template.jinja", "config.json", *SHARDS, "model.safetensors.index.json", "tokenizer.json"]
UNWANTED = ["consolidated.safetensors", "pytorch_model.bin", "original/model.safetensors", "onnx/config.json"]
REPOSITORIES = {
    "org/model": NEEDED + UNWANTED,
    "org/lora": ["adapter_config.json", "adapter_model.safetensors", "optimizer.pt"],
    "org/gated": ["config.json"],
    "org/gguf": ["model.gguf"],
}


@pytest.fixture
def small_hub(monkeypatch, tmp_path):
    from huggingface_hub import constants, hf_api

    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            parts = self.path.split("?")[0].removeprefix("/api/models").strip("/").split("/")
            id, revision, name = "/".join(parts[:2]), [*parts[3:], "main"][0], "/".join(parts[4:])
            if id not in REPOSITORIES:
                self.answer(404, "", {"X-Error-Code": "RepoNotFound"})
            elif revision not in ("main", COMMIT):
                self.answer(404, "", {"X-Error-Code": "RevisionNotFound"})
            elif not name:
                files = [{"rfilename": file} for file in REPOSITORIES[id]]
                self.answer(200, json.dumps({"id": id, "sha": COMMIT, "siblings": files}), {})
            elif id == "org/gated":
                self.answer(401, "", {"X-Error-Code": "GatedRepo"})
            else:
                text = json.dumps({"name": name, "weight_map": dict(enumerate(SHARDS))})
                self.answer(200, text, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(text.encode()).hexdigest()})

        do_HEAD = do_GET

        def answer(self, status, text, headers):
            self.send_response(status)
            for header in {"Content-Length": str(len(text)), **headers}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text.encode() * (self.command == "GET"))

        def log_message(self, *_):
            pass

    def stop():
        server.shutdown()
        server.server_close()
        hub._listing.cache_clear()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(hub, "HUB", hub.HubStatus())
    monkeypatch.setattr(hf_api.api, "endpoint", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield SimpleNamespace(paths=paths, stop=stop, cache=tmp_path)
    stop()


def test_a_fetched_model_works_without_the_hub(small_hub):
    source = ModelSource("org/model", pin("org/model", None, "vllm"), "org/lora", pin("org/lora", None, "vllm"))
    folder = fetch_model(source)
    assert sorted(path.name for path in folder.iterdir()) == NEEDED
    assert [path.name for path in small_hub.cache.glob("*lora/snapshots/*/*.safetensors")] == [
        REPOSITORIES["org/lora"][1]
    ]
    small_hub.stop()
    assert pin("org/model", None, "vllm") == pin("org/model", COMMIT, "vllm") == COMMIT
    assert fetch_model(source) == folder
    (folder / SHARDS[1]).unlink()
    with pytest.raises(SteinerscaleError, match=f"lacks {SHARDS[1]}.*steinerscale fetch"):
        fetch_model(source)
    with pytest.raises(SteinerscaleError, match="not in the local cache"):
        pin("org/other", None, "vllm")


def test_a_tokenizer_needs_no_weights(small_hub):
    hub.model_folder("org/model", None, weights=False)
    assert not [path for path in small_hub.paths if "safetensors" in path]


@pytest.mark.parametrize(
    ("id", "revision", "message"),
    [
        ("org/typo", None, "neither a folder nor a model"),
        ("runs/tuned/checkpoint-9", None, "neither a folder nor a model"),
        ("org/model", "v2", "no revision 'v2'"),
        ("org/gated", None, "is gated"),
        ("org/gguf", None, "no config.json"),
        ("./absent", None, "no model folder"),
        ("./absent", "main", "has no revision"),
    ],
)
def test_a_model_that_cannot_be_pinned(small_hub, id, revision, message):
    with pytest.raises(SteinerscaleError, match=message):
        pin(id, revision, "vllm")


def test_a_servers_model_name_stays_off_the_hub(small_hub):
    assert [pin(id, None, "server") for id in ("org/secret", "llama3:8b", "/on/the/server")] == [None] * 3
    assert small_hub.paths == []
    assert pin("org/model", "main", "server") == COMMIT


def test_a_folders_digest_follows_its_weights_alone(tmp_path):
    big = 40_000_000
    tensors = {"a": (0, big + 99_000), "norm": (big + 99_000, big + 99_008), "b": (big + 99_008, 2 * big)}
    header = json.dumps({name: {"shape": [], "data_offsets": span} for name, span in tensors.items()}).encode()
    first = tmp_path / "first"
    first.mkdir()
    (first / "config.json").write_text("{}")
    with (first / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + 2 * big)
    digest = pin(str(first), None, "vllm")

    moved = shutil.move(first, tmp_path / "moved")
    (moved / "README.md").write_text("Notes")
    (moved / "model.safetensors").touch()
    assert is_local(str(moved))
    assert pin(str(moved), None, "transformers") == digest

    with (moved / "model.safetensors").open("r+b") as file:
        file.seek(8 + len(header) + tensors["norm"][0])
        file.write(b"\1")
    retrained = pin(str(moved), None, "vllm")
    (moved / "chat_template.jinja").write_text("{{ messages }}")
    assert len({digest, retrained, pin(str(moved), None, "vllm")}) == 3


def test_a_silent_hub_is_waited_for_once_and_the_cache_serves(small_hub, monkeypatch, capsys):
    from huggingface_hub import constants, hf_api

    assert pin("org/model", None, "vllm") == COMMIT
    small_hub.stop()
    monkeypatch.setattr(hub, "HUB", hub.HubStatus())
    monkeypatch.setattr(hub, "WAIT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(hf_api.api, "endpoint", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert pin("org/model", None, "vllm") == COMMIT
        with pytest.raises(SteinerscaleError, match=r"not in the local cache.*does not answer"):
            pin("org/other", None, "vllm")
    assert capsys.readouterr().err.count("does not answer") == 1
    assert hub.HUB.worker_environment() == {"HF_HUB_OFFLINE": "1"} and not constants.HF_HUB_OFFLINE

"""Downloads, against a local server only."""

import os
import threading
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from steinerscale.errors import SteinerscaleError
from steinerscale.tasks import TaskSpec, load_task, sources
from steinerscale.tasks.benchmarks import BENCHMARKS

CONTENT = b'{"question": "What is 999 + 1?", "answer": "Add one.\\n#### 1,000"}\n'
SPEC = TaskSpec(name="gsm8k")


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.server.answering.wait()
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    server = HTTPServer(("127.0.0.1", 0), Publisher)
    server.requests, server.status, server.content, server.answering = 0, 200, CONTENT, threading.Event()
    server.answering.set()
    server.url = f"http://127.0.0.1:{server.server_port}/test.jsonl"
    served = replace(BENCHMARKS["gsm8k"], url=server.url, sha256=sha256(CONTENT).hexdigest())
    monkeypatch.setitem(BENCHMARKS, "gsm8k", served)
    monkeypatch.setenv("STEINERSCALE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.answering.set()
    server.shutdown()
    server.server_close()


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def refusal(server, tmp_path, cause):
    with pytest.raises(SteinerscaleError, match=cause) as raised:
        load_task(SPEC)
    assert f"save {server.url} as {tmp_path / 'data/gsm8k/test.jsonl'}" in str(raised.value)
    assert files(tmp_path) == []


def test_a_file_is_downloaded_once(server, tmp_path):
    assert load_task(SPEC).items[0].reference == "1000"
    assert list(load_task(SPEC).files) == files(tmp_path) == [tmp_path / "data/gsm8k/test.jsonl"]
    assert server.requests == 1


def test_a_download_is_as_readable_as_its_folder(tmp_path):
    (tmp_path / "data/gsm8k").mkdir(parents=True)
    (tmp_path / "data/gsm8k").chmod(0o750)
    assert load_task(SPEC).files[0].stat().st_mode & 0o777 == 0o640


def test_the_default_folder_is_the_users_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("STEINERSCALE_DATA")
    assert list(load_task(SPEC).files) == [tmp_path / "cache/steinerscale/gsm8k/test.jsonl"]


def test_a_read_only_data_folder_sends_downloads_to_the_cache(server, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir(mode=0o555)
    if os.geteuid() == 0:  # No folder is read-only to root.
        monkeypatch.setattr(os, "access", lambda path, mode: bool(os.stat(path).st_mode & 0o200))
    assert (
        list(load_task(SPEC).files) == list(load_task(SPEC).files) == [tmp_path / "cache/steinerscale/gsm8k/test.jsonl"]
    )
    assert server.requests == 1


def test_other_content_is_discarded(server, tmp_path):
    server.content = CONTENT.replace(b"1,000", b"1,001")
    refusal(server, tmp_path, "checksum")


def test_a_missing_page_says_what_to_put_where(server, tmp_path):
    server.status = 404
    refusal(server, tmp_path, "HTTP 404")


def test_a_silent_server_times_out(server, tmp_path, monkeypatch):
    server.answering.clear()
    monkeypatch.setattr(sources, "_TIMEOUT_SECONDS", (0.1, 0.1))
    refusal(server, tmp_path, "Timeout")


def test_offline_mode_makes_no_request(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    refusal(server, tmp_path, "HF_HUB_OFFLINE")
    assert server.requests == 0

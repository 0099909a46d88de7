"""The vLLM engine: it starts the process of `host.py`, which holds vLLM, and exchanges token ids with it."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe

from steinerscale.engines.base import Failure, ModelSource
from steinerscale.engines.local import LocalEngine
from steinerscale.engines.local.chat import Output, Prompt
from steinerscale.engines.local.hub import fetch_model, load_adapter
from steinerscale.engines.vllm import correction
from steinerscale.engines.vllm.host import SHUTDOWN_SECONDS, Crash, Ready, Setup
from steinerscale.errors import ContextTooShort, SteinerscaleError, describe_exit
from steinerscale.terminal import note

_HOST = "from steinerscale.engines.vllm.host import main; main()"
_POLL_SECONDS = 0.1
_SPARE_TOKENS = 256
_LOGGED_ERROR = re.compile(r"\b[A-Z]\w*(?:Error|Exception): .+")
_POINTS_ELSEWHERE = re.compile(r"(?i)root cause|see stack trace")


class VllmEngine(LocalEngine):
    def __init__(self, source: ModelSource, longest: int) -> None:
        super().__init__(source)
        self._length_limit = source.options.get("max_model_len") or model_length(longest, self._length_limit)
        arguments = {
            "model": str(fetch_model(source)),
            "max_model_len": self._length_limit,
            "tensor_parallel_size": source.tensor_parallel,
            "quantization": source.quantization,
            **source.options,
        }
        if source.classifier:
            arguments["runner"] = "pooling"
        stop_ids, cpu_dtype = sorted(self._tokenizer.stop_ids), source.logged_dtype or "float32"
        ready = self._load(Setup(arguments, load_adapter(source), stop_ids, self._tokenizer.backend, cpu_dtype))
        # A full batch, and twice that waiting: replies of equal length finish all at once.
        self.capacity = 3 * ready.batch_size
        self.provenance = ready.provenance
        if source.random_weights:
            self.provenance["weights"] = "random"

    def _load(self, setup: Setup) -> Ready:
        """Start the host, and start it again where vLLM's error says which of our defaults to change."""
        while True:
            self._start_host()
            try:
                self._send(setup)
                while not (self._ready or self._crash):
                    self._receive()
                if self._ready:
                    return self._ready
                changes = correction(self._printed(), setup.arguments)
                if not changes:
                    raise self._error()
            except BaseException:
                self.close()
                raise
            self.close()
            note(f"vLLM refused a default. Starting {self._source.id} again with the options {json.dumps(changes)}.")
            setup.arguments.update(changes)

    def _start_host(self) -> None:
        self._ready: Ready | None = None
        self._crash = ""
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (close() closes it)
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _HOST, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=_environment(),
            )

    def _add(self, prompts: list[Prompt]) -> None:
        self._send(prompts)

    def _step(self) -> list[Output | Failure]:
        outputs = self._receive()
        if self._crash and not outputs:
            raise self._error()
        return outputs

    def close(self) -> None:
        if self._connection.closed:
            return
        self._connection.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(SHUTDOWN_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._output.close()

    def _send(self, message: Setup | list[Prompt]) -> None:
        with suppress(OSError):  # `_step` reports the host's death, after the replies that came before it.
            self._connection.send(message)

    def _receive(self) -> list[Output | Failure]:
        """Wait a moment for the host, and take all that it has sent."""
        # Looked at first, so that whatever the process sent before it died is still read.
        status = self._process.poll()
        outputs, wait = [], _POLL_SECONDS
        try:
            while self._connection.poll(wait):
                message, wait = self._connection.recv(), 0
                if isinstance(message, Ready):
                    self._ready = message
                elif isinstance(message, Crash):
                    self._crash = message.cause
                else:
                    outputs += message
        except (EOFError, OSError):
            status = self._process.wait()
        if status is not None and not self._crash:
            self._crash = describe_exit(status)
        return outputs

    def _printed(self) -> str:
        self._output.seek(0)
        return self._output.read().decode(errors="replace")

    def _error(self) -> SteinerscaleError:
        output = self._printed()
        what = "stopped while running" if self._ready else "could not load"
        message = f"vLLM {what} {self._source.id}. {root_cause(self._crash, output)}"
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix="vllm-", suffix=".log", delete=False) as copy:
            copy.write(output.encode())
            message += f"\nvLLM's own output is in {copy.name}"
        if room := re.search(r"estimated maximum model length is (\d+)", message):
            return ContextTooShort(message, (int(room[1]) - _SPARE_TOKENS) * 4 // 5)  # `model_length` in reverse
        return SteinerscaleError(message)


def root_cause(cause: str, output: str) -> str:
    """The error to report: `cause` or, where that only says to look elsewhere, the last error that vLLM printed."""
    if not _POINTS_ELSEWHERE.search(cause):
        return cause
    printed = [error for error in _LOGGED_ERROR.findall(output) if not _POINTS_ELSEWHERE.search(error)]
    return printed[-1].strip() if printed else cause


def model_length(longest: int, context: int | None) -> int:
    """The `max_model_len` for vLLM: the study's need plus slack, since a model's whole context may not fit the GPU."""
    wanted = longest + longest // 4 + _SPARE_TOKENS
    return min(wanted, context or wanted)


def _environment() -> dict[str, str]:
    defaults = {
        "VLLM_LOGGING_COLOR": "0",
        # FlashInfer's sampler is compiled at start-up, which needs nvcc, and seeded requests never use it.
        "VLLM_USE_FLASHINFER_SAMPLER": "0",
        # This guard against strangers' patterns starts a thread for each request, and can misfire on a busy node.
        "VLLM_REGEX_COMPILATION_TIMEOUT_S": "0",
    }
    if "VLLM_HOST_IP" not in os.environ:
        defaults["VLLM_HOST_IP"] = "127.0.0.1"
        if sys.platform == "linux":
            defaults["GLOO_SOCKET_IFNAME"] = "lo"
    return defaults | dict(os.environ)

"""The process that holds vLLM. It takes token ids over a socket and sends back token ids.

vLLM has no dependable shutdown, prints from several processes, and stops at the terminal's Ctrl-C. In a
session of its own it does none of that to the run, and it keeps decoding while the run grades and writes.
"""

import os
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple

from steinerscale.engines.base import Failure
from steinerscale.engines.local.chat import Output, Prompt
from steinerscale.engines.local.hub import Adapter, describe_error
from steinerscale.engines.tokens import TokenWatcher, common_length
from steinerscale.engines.vllm import check_triton_can_compile, with_defaults
from steinerscale.errors import SteinerscaleError

SHUTDOWN_SECONDS = 10
_PRIMER = "primer of "
_SHORTEST_PRIMER = 64


class Setup(NamedTuple):
    """The engine's first message. Each later one is a list of `Prompt`s."""

    arguments: dict[str, Any]
    adapter: Adapter | None
    stop_ids: list[int]
    tokenizer: Any
    cpu_dtype: str


class Ready(NamedTuple):
    """The host's first message. Each later one is a list of `Output`s and `Failure`s, or a `Crash`."""

    batch_size: int
    provenance: dict[str, str]


class Crash(NamedTuple):
    cause: str


class _Model:
    def __init__(self, setup: Setup) -> None:
        from vllm import LLM
        from vllm.lora.request import LoRARequest
        from vllm.platforms import current_platform

        if current_platform.is_unspecified():
            raise RuntimeError("vLLM finds no GPU here. The transformers engine runs on a CPU")
        cpu_dtype = setup.cpu_dtype if current_platform.is_cpu() else None
        if cpu_dtype:
            os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
            if "kv_cache_memory_bytes" not in setup.arguments:
                os.environ.setdefault("VLLM_CPU_KVCACHE_SPACE", "4")  # GiB, instead of most of the memory
        else:
            check_triton_can_compile()
        self._llm = LLM(**with_defaults(setup.arguments, setup.adapter, cpu_dtype))
        self.engine = self._llm.llm_engine
        self._stop_ids = setup.stop_ids
        self._tokenizer = setup.tokenizer
        self._grammar_backend = self.engine.vllm_config.structured_outputs_config.backend
        validate_grammars_once()
        # For each reply that may stop early, its watcher and how many tokens that has seen.
        self._watched: dict[str, tuple[TokenWatcher, int]] = {}
        self._match_unit = self.engine.vllm_config.cache_config.prefix_match_unit
        # By the first member after each primer: how many tokens the primer found in the cache.
        self._cached_for_primer: dict[str, int] = {}
        self._adapter = LoRARequest("adapter", 1, str(setup.adapter.folder)) if setup.adapter else None
        if self._adapter:
            self.engine.add_lora(self._adapter)  # A bad adapter fails now, as a model that does not load.

    def describe(self) -> Ready:
        from vllm import __version__
        from vllm.platforms import current_platform as platform

        config = self.engine.vllm_config
        provenance = {
            "engine": "vllm",
            "version": __version__,
            "dtype": str(config.model_config.dtype).removeprefix("torch."),
            "device": "cpu" if platform.is_cpu() else platform.get_device_name(),
            "kv_cache_dtype": str(config.cache_config.cache_dtype),
            "max_model_len": str(config.model_config.max_model_len),
            "grammar_backend": self._grammar_backend,
        }
        return Ready(config.scheduler_config.max_num_seqs, provenance)

    def add_turn(self, prompts: list[Prompt]) -> list[Failure]:
        """Queue the prompts of one turn, and return a failure for each that vLLM refuses."""
        from vllm.v1.engine.exceptions import EngineDeadError

        if prompts and self._match_unit:
            self._add_primer(prompts)
        refused = []
        for prompt in prompts:
            try:
                self._add(str(prompt.id), prompt.ids, self._parameters(prompt))
            except EngineDeadError:
                raise
            except Exception as error:  # vLLM's refusals share no base class.
                refused.append(Failure(prompt.id, f"vLLM refused the request. {describe_error(error)}"))
            else:
                if watcher := prompt.watcher(self._tokenizer):
                    self._watched[str(prompt.id)] = watcher, 0
        return refused

    def _add(self, id: str, tokens: list[int], parameters: Any) -> None:
        from vllm.inputs import tokens_input

        self.engine.add_request(id, tokens_input(tokens), parameters, lora_request=self._adapter)

    def _add_primer(self, prompts: list[Prompt]) -> None:
        """Queue what the prompts share as a request of its own, whose one token is thrown away.

        Within a cache block, vLLM keeps a recurrent layer's state only where a prompt ends. The members wait in its
        queue while that state is computed, and go on from there. Held back here, they could find it evicted.
        """
        from vllm.sampling_params import SamplingParams

        first = prompts[0]
        shared = min(common_length(first.ids, prompt.ids) for prompt in prompts)
        if _SHORTEST_PRIMER <= shared < len(first.ids):
            # One token past a whole unit. Releases differ in whether the state is kept before or after a last token.
            tokens = first.ids[: shared - shared % self._match_unit + 1]
            with suppress(Exception):  # Whatever is wrong with it is wrong with the members, who report it.
                self._add(f"{_PRIMER}{first.id}", tokens, SamplingParams(max_tokens=1, temperature=0, detokenize=False))

    def _parameters(self, prompt: Prompt) -> Any:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        sampling, constraint = prompt.sampling, None
        if sampling.regex and self._grammar_backend == "guidance":
            constraint = StructuredOutputsParams(grammar=lark_grammar(sampling.regex, self._stop_ids))
        elif sampling.regex:
            constraint = StructuredOutputsParams(regex=sampling.regex)
        watched = prompt.stop or sampling.stop  # vLLM's own `stop` needs it to decode every reply.
        return SamplingParams(
            n=1,
            seed=prompt.seed,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=sampling.top_k,
            min_p=sampling.min_p,
            presence_penalty=sampling.presence_penalty,
            frequency_penalty=sampling.frequency_penalty,
            repetition_penalty=sampling.repetition_penalty,
            max_tokens=sampling.max_tokens,
            stop_token_ids=list(self._stop_ids),
            logprobs=sampling.alternatives if sampling.logprobs else None,
            structured_outputs=constraint,
            detokenize=False,
            skip_clone=True,  # No other request has these parameters.
            output_kind=RequestOutputKind.CUMULATIVE if watched else RequestOutputKind.FINAL_ONLY,
        )

    def step(self) -> Sequence[Output | Failure]:
        results, stopped = [], []
        for output in self.engine.step():
            if output.request_id.startswith(_PRIMER):
                self._cached_for_primer[output.request_id.removeprefix(_PRIMER)] = output.num_cached_tokens
                continue
            kept = self._early_stop(output)
            if output.finished or kept:
                self._watched.pop(output.request_id, None)
                # What a primer computed counts as its first member's work, so that the log leaves none out.
                cached = self._cached_for_primer.pop(output.request_id, output.num_cached_tokens)
                results.append(_result(output, kept, cached))
            if kept and not output.finished:
                stopped.append(output.request_id)
        if stopped:
            self.engine.abort_request(stopped)
        return results

    def _early_stop(self, output: Any) -> int | None:
        """The number of tokens to keep if the reply has reached its early stop, and otherwise None."""
        if output.request_id not in self._watched:
            return None
        (watcher, seen), tokens = self._watched[output.request_id], output.outputs[0].token_ids
        self._watched[output.request_id] = watcher, len(tokens)
        return next((index + 1 for index in range(seen, len(tokens)) if watcher.is_enough(tokens[index])), None)


class _Classifier(_Model):
    """A reward model, on vLLM's pooling runner."""

    def _add_primer(self, prompts: list[Prompt]) -> None:
        """A reward model could not generate a primer's token."""

    def _parameters(self, prompt: Prompt) -> Any:
        from vllm.pooling_params import PoolingParams

        marks = {"compressed_token_type_ids": prompt.second_text} if prompt.second_text else None
        return PoolingParams(task="classify", use_activation=False, extra_kwargs=marks)

    def step(self) -> Sequence[Output]:
        finished = [output for output in self.engine.step() if output.finished]
        return [Output(int(output.request_id), logits=output.outputs.data.flatten().tolist()) for output in finished]


def lark_grammar(regex: str, stop_ids: Sequence[int]) -> str:
    """For llguidance, the grammar of a text that matches `regex` and then ends with any of the tokens `stop_ids`.

    Given a bare regular expression, llguidance allows the tokenizer's `eos_token` alone. A model that ends its
    turn with another token, as Gemma and Phi-3 do, could then not stop before `max_tokens`.
    """
    # Optional, because some of llguidance's calls take `eos_token` only where the grammar is already complete.
    return f"start: /{_escaped(regex)}/ <[{','.join(map(str, stop_ids))}]>?"


def validate_grammars_once() -> None:
    """Make vLLM validate each distinct grammar once. Doing so per request costs more than the rest of admitting it."""
    from vllm.v1.structured_output import backend_guidance, backend_xgrammar

    backend_guidance.validate_guidance_grammar = _once_per_grammar(backend_guidance.validate_guidance_grammar)
    backend_xgrammar.validate_xgrammar_grammar = _once_per_grammar(backend_xgrammar.validate_xgrammar_grammar)


def _once_per_grammar(validate: Callable[..., None]) -> Callable[..., None]:
    valid: set[str] = set()

    def validate_if_new(parameters: Any, *arguments: Any, **options: Any) -> None:
        text = parameters.structured_outputs.grammar or parameters.structured_outputs.regex
        if text not in valid:
            validate(parameters, *arguments, **options)
            valid.add(text)

    return validate_if_new


@lru_cache(maxsize=256)
def _escaped(regex: str) -> str:
    """Slashes and line breaks would end Lark's literal."""
    replacements = {"/": r"\/", "\n": r"\n", "\r": r"\r"}
    return re.sub(r"\\.|[/\n\r]", lambda found: replacements.get(found[0], found[0]), regex)


def _result(output: Any, kept: int | None, cached: int | None) -> Output | Failure:
    completion, id = output.outputs[0], int(output.request_id)
    if not kept and completion.finish_reason not in ("stop", "length"):
        return Failure(id, f"vLLM ended the reply with '{completion.finish_reason}'")
    tokens = list(completion.token_ids[:kept])
    logprobs = likeliest = None
    if completion.logprobs is not None:
        logprobs = [step[token].logprob for token, step in zip(tokens, completion.logprobs[:kept], strict=True)]
        if tokens and len(first := completion.logprobs[0]) > 1:
            likeliest = {token: found.logprob for token, found in first.items()}
    return Output(id, tokens, cached, logprobs, likeliest)


def _end_session() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


def _receive(connection: Connection, inbox: SimpleQueue[list[Prompt] | None], loaded: threading.Event) -> None:
    """Take prompts until the run hangs up or is killed. vLLM then has a moment to free its shared memory."""
    try:
        while True:
            inbox.put(connection.recv())
    except (EOFError, OSError):
        inbox.put(None)
        if loaded.is_set():
            time.sleep(SHUTDOWN_SECONDS)
        _end_session()


def _send(connection: Connection, outbox: SimpleQueue[Any]) -> None:
    while (message := outbox.get()) is not None:
        connection.send(message)


def _serve(model: _Model, inbox: SimpleQueue[list[Prompt] | None], outbox: SimpleQueue[Any]) -> None:
    while True:
        while not inbox.empty() or not model.engine.has_unfinished_requests():
            if (prompts := inbox.get()) is None:
                return
            if refused := model.add_turn(prompts):
                outbox.put(refused)
        if finished := model.step():
            outbox.put(finished)


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    # If vLLM's own processes kept the socket open, the run would not notice this one's death, and would block.
    os.set_inheritable(connection.fileno(), False)
    os.register_at_fork(after_in_child=connection.close)
    setup = connection.recv()
    inbox: SimpleQueue[list[Prompt] | None] = SimpleQueue()
    outbox: SimpleQueue[Any] = SimpleQueue()
    loaded = threading.Event()
    sender = threading.Thread(target=_send, args=(connection, outbox), daemon=True)
    sender.start()
    threading.Thread(target=_receive, args=(connection, inbox, loaded), daemon=True).start()
    try:
        model = _Classifier(setup) if setup.arguments.get("runner") == "pooling" else _Model(setup)
        loaded.set()
        outbox.put(model.describe())
        _serve(model, inbox, outbox)
        model.engine.engine_core.shutdown()
    except BaseException as error:
        traceback.print_exc()
        outbox.put(Crash(str(error) if isinstance(error, SteinerscaleError) else describe_error(error)))
        outbox.put(None)
        sender.join()
    finally:
        _end_session()

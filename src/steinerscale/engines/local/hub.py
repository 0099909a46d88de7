"""Reaching the Hugging Face Hub, and finding a model's files and their version there or in a local folder.

A folder is pinned to a digest of its configuration, its tokenizer and samples of its weights, with a piece of every
tensor in a safetensors file. Training changes that digest, but an edit to a few values within a tensor can be missed.
"""

import hashlib
import json
import os
import re
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from steinerscale.engines.base import ModelSource
from steinerscale.errors import SteinerscaleError
from steinerscale.terminal import note

_QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "VLLM_NO_USAGE_STATS": "1",
}
TIMEOUT_SECONDS = 10
WAIT_SECONDS = 5
_RETRY_SECONDS = 300
"""When to ask a silent Hub again, since a notebook outlives an outage."""
_CONFIGS = ("config.json", "adapter_config.json")
_SMALL_FILES = re.compile(
    r"(adapter_|generation_|tokenizer_|\w*processor_|\w*quant\w*_)?config\.json"
    r"|(tokenizer|vocab|added_tokens|special_tokens_map|chat_template)\.json"
    r"|(merges|vocab)\.txt|[\w.-]+\.(jinja|model|tiktoken|py)"
)
# In order of preference. Many repositories hold the same weights in several of these formats.
_WEIGHTS = (
    re.compile(r"(adapter_)?model[\w.-]*\.safetensors(\.index\.json)?"),
    re.compile(r"(pytorch|adapter)_model[\w.-]*\.bin(\.index\.json)?"),
    re.compile(r"[\w.-]+\.safetensors(\.index\.json)?"),
)
_WHOLE_BYTES = 2**24
_SAMPLE_BYTES = 2**12
_SAMPLES = 256


def silence_libraries() -> None:
    """Call before importing a model library, to switch off its telemetry and warnings unless the user wants them."""
    for variable, value in _QUIET.items():
        os.environ.setdefault(variable, value)


def describe_error(error: BaseException) -> str:
    """A library's error on one line of bounded length."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:600]}".rstrip(": ")


@contextmanager
def reported_as(problem: str) -> Iterator[None]:
    """Run library code without its warnings, and turn whatever it raises into a message."""
    silence_libraries()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except SteinerscaleError:
        raise
    except Exception as error:
        raise SteinerscaleError(f"{problem}. {describe_error(error)}") from error


class HubStatus:
    """Whether the Hub answers. It is asked once, so that a node behind a firewall waits only once."""

    def __init__(self) -> None:
        self._silent = False
        self._valid_until = 0.0
        self._lock = threading.Lock()

    def require(self) -> None:
        """Call before a request to the Hub. Raises `ConnectionError` at once if it is known to be silent."""
        from huggingface_hub import constants

        with self._lock:
            if not constants.HF_HUB_OFFLINE and time.monotonic() >= self._valid_until:
                self._silent, self._valid_until = not _hub_answers(), time.monotonic() + _RETRY_SECONDS
                if self._silent:
                    note("The Hugging Face Hub does not answer, so everything comes from the local cache.")
        if self._silent:
            raise ConnectionError("the Hub does not answer")

    def worker_environment(self) -> dict[str, str]:
        """Variables that save a worker process the same wait."""
        return {"HF_HUB_OFFLINE": "1"} if self._silent else {}


HUB = HubStatus()


def _hub_answers() -> bool:
    from huggingface_hub import get_session
    from huggingface_hub.hf_api import api

    session, answered = get_session(), threading.Event()

    def ask() -> None:
        with suppress(Exception):  # The Hub's HTTP library, and so its errors, vary by release.
            session.head(f"{api.endpoint}/robots.txt", timeout=WAIT_SECONDS)
            answered.set()

    # In a thread, because a time-out does not cover looking up the name.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(WAIT_SECONDS)
    return answered.is_set()


@contextmanager
def hub_library(kind: Literal["model", "dataset"], id: str, revision: str | None) -> Iterator[Any]:
    """Gives the module `huggingface_hub`, and turns its errors about one repository into messages."""
    silence_libraries()
    import huggingface_hub
    from huggingface_hub import errors, utils

    utils.disable_progress_bars()
    log_in = "run `hf auth login` or set HF_TOKEN"
    variable = "HF_HOME" if kind == "model" else "STEINERSCALE_DATA"
    try:
        yield huggingface_hub
    except errors.GatedRepoError:
        raise SteinerscaleError(f"{id} is gated. Accept its terms on its Hugging Face page, then {log_in}.") from None
    except errors.RevisionNotFoundError:
        raise SteinerscaleError(f"{id} has no revision '{revision}' on the Hugging Face Hub.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        absent = f"'{id}' is neither a folder nor a model on the Hugging Face Hub"
        if kind == "dataset":
            absent = f"The Hugging Face Hub has no dataset '{id}'"
        raise SteinerscaleError(f"{absent}. Check the spelling; for a private one, {log_in}.") from None
    except Exception as error:  # The Hub's HTTP library, and so its errors, vary by release.
        if isinstance(error, OSError) and error.filename:
            raise SteinerscaleError(f"Cannot save {id}: {error}. {variable} sets where it goes.") from None
        raise SteinerscaleError(
            f"{id} is not in the local cache and could not be downloaded. Run `steinerscale fetch` on the "
            f"study where there is a network, with the same {variable}. {describe_error(error)}"
        ) from None


def is_local(id: str) -> bool:
    """Whether the id names a folder, or is written as only a path can be."""
    return id.startswith(("/", ".", "~")) or Path(id).is_dir()


def model_version(id: str, revision: str | None) -> str:
    """The version of a model or adapter: its Hub commit, or a digest of a local folder."""
    if not is_local(id):
        return _hub_commit(id, revision)
    if revision is not None:
        raise SteinerscaleError(f"{id} is a local folder, so it has no revision. Remove `revision`.")
    return _digest(_local_folder(id))


def fetch_model(source: ModelSource) -> Path:
    """Download what a run needs, the adapter included, and return the model's folder."""
    if source.adapter:
        model_folder(source.adapter, source.adapter_commit, weights=True)
    return model_folder(source.id, source.commit, weights=not source.random_weights)


def model_folder(id: str, commit: str | None, *, weights: bool) -> Path:
    """A folder with the configuration and tokenizer and, on request, the weights in one format."""
    folder = _local_folder(id) if is_local(id) else _snapshot(id, commit or _hub_commit(id, None), weights)
    if weights and (missing := _missing_weights(folder)):
        fix = "" if is_local(id) else " Run `steinerscale fetch` on the study where there is a network."
        raise SteinerscaleError(f"{id} lacks {missing} in {folder}.{fix}")
    return folder


class Adapter(NamedTuple):
    name: str
    folder: Path
    rank: int
    uncommon_settings: frozenset[str]
    """The settings in use that change what the adapter computes, and that not every release of vLLM reads."""


def load_adapter(source: ModelSource) -> Adapter | None:
    if source.adapter is None:
        return None
    folder = model_folder(source.adapter, source.adapter_commit, weights=True)
    with reported_as(f"{source.adapter} is not a LoRA adapter"):
        config = json.loads((folder / "adapter_config.json").read_bytes())
        if config["peft_type"] != "LORA":
            raise SteinerscaleError(f"{source.adapter} is a {config['peft_type']} adapter. Only LoRA works.")
        rank = max([config["r"], *(config.get("rank_pattern") or {}).values()])
        uncommon = ("rank_pattern", "alpha_pattern", "layer_replication", "alora_invocation_tokens")
        return Adapter(source.adapter, folder, rank, frozenset(filter(config.get, uncommon)))


def _local_folder(id: str) -> Path:
    folder = Path(id).expanduser().absolute()
    if not folder.is_dir():
        raise SteinerscaleError(f"There is no model folder at {folder}.")
    if not any((folder / name).is_file() for name in _CONFIGS):
        raise SteinerscaleError(f"{folder} has no {' or '.join(_CONFIGS)}. Name the folder that save_pretrained wrote.")
    return folder


def _needed_files(names: Sequence[str], *, weights: bool) -> list[str]:
    small = [name for name in names if _SMALL_FILES.fullmatch(name)]
    return sorted(small + _weight_files(names) if weights else small)


def _weight_files(names: Sequence[str]) -> list[str]:
    for pattern in _WEIGHTS:
        if found := [name for name in names if pattern.fullmatch(name)]:
            return found
    return []


def _missing_weights(folder: Path) -> str | None:
    present = _weight_files([path.name for path in folder.iterdir() if path.is_file()])
    for index in [name for name in present if name.endswith(".json")]:
        try:
            shards = set(json.loads((folder / index).read_bytes())["weight_map"].values())
        except (ValueError, KeyError):
            return f"a readable {index}"
        if absent := [shard for shard in sorted(shards) if not (folder / shard).is_file()]:
            return absent[0]
    return None if present else "its weights (*.safetensors)"


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    with reported_as(f"The model in {folder} is damaged or cannot be read"):
        for name in _needed_files([path.name for path in folder.iterdir() if path.is_file()], weights=True):
            digest.update(f"{name}\0{(folder / name).stat().st_size}\0".encode())
            for sample in _samples(folder / name):
                digest.update(sample)
    return f"local-{digest.hexdigest()[:32]}"


def _samples(path: Path) -> Iterator[bytes]:
    """The bytes that a file's digest covers: a small file whole, or evenly spaced pieces and some of every tensor."""
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        if size <= _WHOLE_BYTES or path.suffix == ".json":
            yield file.read()
            return
        starts = list(range(0, size, size // _SAMPLES))
        if path.suffix == ".safetensors":
            header = file.read(min(int.from_bytes(file.read(8), "little"), _WHOLE_BYTES))
            yield header
            spans = [entry["data_offsets"] for entry in json.loads(header).values() if "shape" in entry]
            starts += [8 + len(header) + max(start, (start + end - _SAMPLE_BYTES) // 2) for start, end in spans]
        for start in sorted(starts):
            file.seek(start)
            yield file.read(_SAMPLE_BYTES)


def cached_snapshot(id: str, revision: str | None) -> Path | None:
    """The model's folder in the local cache, if it has one. The Hub is not asked."""
    with hub_library("model", id, revision) as library, suppress(ValueError):  # "llama3:8b" is no Hub id.
        for name in _CONFIGS:
            if isinstance(path := library.try_to_load_from_cache(id, name, revision=revision), str):
                return Path(path).parent
    return None


class _Listing(NamedTuple):
    commit: str
    files: list[str]


@cache
def _listing(id: str, revision: str | None) -> _Listing | Path:
    """What the Hub lists of a model or, without the Hub, the cached snapshot."""
    try:
        with hub_library("model", id, revision) as library:
            HUB.require()
            info = library.model_info(id, revision=revision, timeout=TIMEOUT_SECONDS)
    except SteinerscaleError:
        if snapshot := cached_snapshot(id, revision):
            return snapshot
        raise
    return _Listing(info.sha, [file.rfilename for file in info.siblings])


def _hub_commit(id: str, revision: str | None) -> str:
    listing = _listing(id, revision)
    if isinstance(listing, Path):
        return listing.name
    config = next((name for name in _CONFIGS if name in listing.files), None)
    if config is None:
        raise SteinerscaleError(f"{id} has no config.json. Name a model in the transformers format.")
    # This shows a gate now, and teaches the cache the revision's commit, for machines without a network.
    with hub_library("model", id, revision) as library:
        library.hf_hub_download(id, config, revision=revision)
    return listing.commit


def _snapshot(id: str, commit: str, weights: bool) -> Path:
    listing = _listing(id, commit)
    if isinstance(listing, Path):
        return listing
    names = _needed_files(listing.files, weights=weights)
    cached = cached_snapshot(id, commit)
    if not all(cached and (cached / name).is_file() for name in _weight_files(names)):
        note(f"Downloading the weights of {id} ...")
    with hub_library("model", id, commit) as library:
        paths = [library.hf_hub_download(id, name, revision=commit) for name in names]
    return Path(paths[0]).parent

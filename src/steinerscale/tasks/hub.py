"""Any dataset on the Hugging Face Hub: finding the files of a split at one commit, and keeping them for offline use.

A dataset's card may list its `configs` with the `data_files` of each split. Otherwise the files' names tell.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from steinerscale.atomic_files import atomic_file
from steinerscale.engines.local.hub import HUB, TIMEOUT_SECONDS, hub_library
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.tasks.sources import download_target, find
from steinerscale.terminal import note

MAX_SPLIT_BYTES = 2**30
"""A task's items are all in memory."""
_FORMATS = (".parquet", ".jsonl", ".json", ".csv", ".tsv")
"""In order of preference: some repositories hold the same rows in several."""
_NOT_DATA = ("dataset_infos.json", "dataset_info.json", "dataset_dict.json", "config.json", "state.json")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}")


class Listing(NamedTuple):
    """What the Hub says of a dataset at one commit."""

    commit: str
    sizes: Mapping[str, int]
    """In bytes, by file name."""
    configs: Any
    """The `configs` of its card."""


def dataset_files(
    dataset: str, revision: str | None, config: str | None, split: str | None, patterns: Sequence[str]
) -> tuple[list[Path], str]:
    """A split's files in the data folder, downloaded if they are not there, and the commit that they are from."""
    listing = _listing(dataset, revision or "main")
    names = select_files(dataset, list(listing.sizes), listing.configs, config, split, patterns)
    if (size := sum(listing.sizes[name] for name in names)) > MAX_SPLIT_BYTES:
        raise SteinerscaleError(
            f"These files of {dataset} hold {size / 2**30:,.1f} GB, and the limit is {MAX_SPLIT_BYTES // 2**30} GB. "
            "Choose fewer with `config`, `split` or `files`."
        )
    folder = f"hub/{dataset}/{listing.commit}"
    paths = [find(f"{folder}/{name}") or _download(dataset, listing.commit, name, folder) for name in names]
    return paths, listing.commit


def _listing(dataset: str, revision: str) -> Listing:
    """The dataset's commit and files. The Hub is asked once per revision, so a branch stays at its first commit."""
    if saved := find(_listing_name(dataset, revision)):
        try:
            return Listing(**json.loads(saved.read_bytes()))
        except (ValueError, TypeError):
            raise SteinerscaleError(f"{saved} is damaged. Delete it, and run `steinerscale fetch` again.") from None
    with hub_library("dataset", dataset, revision) as library:
        HUB.require()
        info = library.dataset_info(dataset, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS)
        if not re.fullmatch(r"[0-9a-f]{40}", info.sha or ""):
            raise ValueError("the answer names no commit")
    sizes = {file.rfilename: file.size or 0 for file in info.siblings}
    listing = Listing(info.sha, sizes, info.card_data.get("configs") if info.card_data else None)
    for name in {revision, listing.commit}:
        with atomic_file(download_target(_listing_name(dataset, name))) as file:
            file.write(json.dumps(listing._asdict()).encode())
    return listing


def _listing_name(dataset: str, revision: str) -> str:
    return f"hub/{dataset}/revisions/{quote(revision, safe='')}.json"


def _download(dataset: str, commit: str, name: str, folder: str) -> Path:
    target = download_target(folder)
    with hub_library("dataset", dataset, commit) as library:
        HUB.require()
        note(f"Downloading {name} of {dataset} at {commit[:12]}")
        return Path(library.hf_hub_download(dataset, name, repo_type="dataset", revision=commit, local_dir=target))


def select_files(
    dataset: str, names: Sequence[str], configs: Any, config: str | None, split: str | None, patterns: Sequence[str]
) -> list[str]:
    """The files of a repository to read, in order. `patterns` override the card and the conventions."""
    data = sorted(filter(_is_data, names))
    if not data:
        raise SteinerscaleError(
            f"The dataset {dataset} has no {', '.join(_FORMATS)} file, and its scripts are never run. The Hub may have "
            "converted it: try `revision: refs/convert/parquet`."
        )
    if patterns:
        chosen = _matching(data, patterns)
    else:
        try:
            if configs:
                splits = _splits_by_card(dataset, data, configs, config)
            else:
                splits = _splits_by_names(_files_of_config(dataset, data, config))
        except (LookupError, TypeError, AttributeError):
            raise SteinerscaleError(f"The card of {dataset} is malformed. Name its files with `files`.") from None
        chosen = splits[_choose(dataset, "split", split, splits, "test")]
    if not chosen:
        raise SteinerscaleError(f"No file of {dataset} matches. Name some with `files`. It has: {_listed(data)}.")
    best = next(suffix for suffix in _FORMATS if any(name.endswith(suffix) for name in chosen))
    in_best_format = {name.removesuffix(best) for name in chosen if name.endswith(best)}
    return [name for name in chosen if name.endswith(best) or posixpath.splitext(name)[0] not in in_best_format]


def _is_data(name: str) -> bool:
    parts = name.split("/")
    hidden = any(not part or part.startswith((".", "__")) for part in parts)
    return name.endswith(_FORMATS) and not hidden and parts[-1] not in _NOT_DATA


def _splits_by_card(dataset: str, data: Sequence[str], configs: Any, config: str | None) -> dict[str, list[str]]:
    entries = {str(entry["config_name"]): entry for entry in configs}
    default = next((name for name, entry in entries.items() if entry.get("default")), "default")
    entry = entries[_choose(dataset, "config", config, entries, default)]
    folder, listed = entry.get("data_dir") or "", entry.get("data_files")
    if not listed:
        return _splits_by_names(_matching(data, ["**"], folder))
    if isinstance(listed, list) and isinstance(listed[0], dict):
        listed = {split["split"]: split["path"] for split in listed}
    by_split: Mapping[Any, Any] = listed if isinstance(listed, dict) else {"train": listed}
    return {
        str(split): _matching(data, [paths] if isinstance(paths, str) else paths, folder)
        for split, paths in by_split.items()
    }


def _files_of_config(dataset: str, data: Sequence[str], config: str | None) -> Sequence[str]:
    """A configuration's files in a dataset without a card, where it is a top folder or a file's name."""
    tops = defaultdict(list)
    for name in data:
        tops[name.split("/")[0] if "/" in name else posixpath.splitext(name)[0]].append(name)
    if config is None or (config == "default" and config not in tops):
        # Folders such as en/ and fr/ hold different sets, and would pass for one.
        folders = {name.split("/")[0] for name in data if "/" in name} - _SPLIT_WORDS.keys()
        if len(folders) < 2:
            return data
    return tops[_choose(dataset, "config", config, tops, "default")]


def _splits_by_names(data: Sequence[str]) -> dict[str, list[str]]:
    splits = defaultdict(list)
    for name in data:
        if shard := _SHARD.match(posixpath.basename(name)):
            splits[shard[1]].append(name)
        elif words := [word for word in re.findall(r"[a-z]+", name) if word in _SPLIT_WORDS]:
            splits[_SPLIT_WORDS[words[-1]]].append(name)
    return splits or {"train": list(data)}


def _matching(data: Sequence[str], patterns: Sequence[str], folder: str = "") -> list[str]:
    paths = [posixpath.normpath(posixpath.join(folder, pattern)).split("/") for pattern in patterns]
    return list(dict.fromkeys(name for path in paths for name in data if _matches(name.split("/"), path)))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path matches a glob pattern, both split at `/`. `*` stays within a folder, and `**` does not."""
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _choose(dataset: str, key: str, asked: str | None, known: Collection[str], default: str) -> str:
    """The config or split to read: the one asked for, or else the default, or else the only one."""
    if asked is None and default in known:
        return default
    if asked is None and len(known) == 1:
        return next(iter(known))
    if asked is None:
        raise SteinerscaleError(f"The dataset {dataset} needs `{key}`: one of {_listed(known)}.")
    if asked not in known:
        raise SteinerscaleError(f"The dataset {dataset} has no {key} '{asked}'. {suggest(asked, known)}")
    return asked


def _listed(names: Collection[str]) -> str:
    first = ", ".join(sorted(names)[:20])
    return f"{first}, ..." if len(names) > 20 else first

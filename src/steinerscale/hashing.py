"""Hashes of texts and settings. Logs store them, so changing one changes the log's format."""

import json
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

# Hashes have 62 bits, so that `turn + agent` still fits a signed 64-bit column.
MASK = 2**62 - 1


def text_hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) & MASK


def text_hashes(texts: Sequence[str]) -> list[int]:
    """The `text_hash` of each text. The beginning that they share is hashed only once."""
    beginning = texts[0] if texts else ""
    for text in texts:
        while not text.startswith(beginning):
            beginning = beginning[: len(beginning) * 15 // 16]
    begun = blake2b(beginning.encode(), digest_size=8)
    hashes = []
    for text in texts:
        state = begun.copy()
        state.update(text[len(beginning) :].encode())
        hashes.append(int.from_bytes(state.digest()) & MASK)
    return hashes


def fingerprint(settings: Any) -> str:
    """The id of any value that JSON can hold."""
    return f"{text_hash(json.dumps(settings, sort_keys=True)):016x}"


def without_unset(settings: dict[str, Any]) -> dict[str, Any]:
    """What to fingerprint, so that a later release can add an optional key without changing any id."""
    return {key: value for key, value in settings.items() if value is not None and value != {}}

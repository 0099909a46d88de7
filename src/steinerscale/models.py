"""A study's model, once it stands for exact weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from steinerscale.engines.base import ModelSource, Sampling
from steinerscale.privacy import private_texts, redact
from steinerscale.settings import ModelRecord
from steinerscale.spec_types import ModelSpec


@dataclass(frozen=True, eq=False)
class Model:
    label: str
    engine: str
    """As the study names it, so it may be `auto`."""
    source: ModelSource
    max_tokens: int | None
    identity: dict[str, Any] = field(repr=False)
    """What its replies depend on, and so what is fingerprinted."""
    record: ModelRecord = field(repr=False)
    """What the log says of it: its identity, and how it was asked for."""

    def sampling(self, usual: Sampling) -> Sampling:
        """The `usual` sampling, of the study or of a judge, with the model's own keys in place of those."""
        own = dict(self.record.own_sampling)
        if own.get("temperature") == "none":
            own["temperature"] = None
        if "stop" in own:
            own["stop"] = tuple(own["stop"])
        return replace(usual, **own) if own else usual

    def without_keys(self, message: str) -> str:
        """A library's complaint may quote the options that it was given."""
        return redact(message, private_texts({"options": self.source.options}))


def default_label(spec: ModelSpec) -> str:
    def short(name: str) -> str:
        if not Path(name).is_absolute():
            return name
        # Trainers give the same few names to the folders of every run.
        generic = Path(name).name.startswith(("checkpoint", "final", "step", "epoch"))
        return "/".join(Path(name).parts[-2 if generic else -1 :])

    revision = f"@{spec.revision[:12]}" if spec.revision else ""
    adapter = f"+{short(spec.adapter)}" if spec.adapter else ""
    quantization = f" ({spec.quantization})" if spec.quantization else ""
    effort = f" (effort={spec.reasoning_effort})" if spec.reasoning_effort else ""
    return spec.label or f"{short(spec.id)}{revision}{adapter}{quantization}{effort}"

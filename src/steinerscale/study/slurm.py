"""The study file's `slurm` section."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from steinerscale.spec_types import Name, Several, Spec

MIN_MINUTES = 5
"""A job is told to stop up to two and a half minutes before its limit."""

_CLOCK = re.compile(r"(?:(\d{1,4})-)?(\d{1,7})(?::(\d\d?))?(?::(\d\d?))?", re.ASCII)
_WITH_UNIT = re.compile(r"(\d{1,7}) ?(m|min|h|d)", re.ASCII)
_SET_ELSEWHERE = {
    "partition account qos constraint time mem": "It has a key of its own under `slurm`.",
    "gpus gpus-per-node gpus-per-task": "Set `slurm.gpus`.",
    "cpus-per-task": "Set `slurm.cpus`.",
    "array nodes ntasks ntasks-per-node": "Each job is one task on one node. Set `slurm.shards` for more jobs.",
    "output error open-mode": "The option --jobs of `submit` says where the jobs' output goes.",
    "signal requeue no-requeue wrap parsable wait test-only": "Submitting and requeueing depend on it.",
}


def _minutes(value: Any) -> int:
    text = str(value).strip()
    if match := _WITH_UNIT.fullmatch(text):
        minutes = int(match[1]) * {"m": 1, "min": 1, "h": 60, "d": 1440}[match[2]]
    elif (match := _CLOCK.fullmatch(text)) and (match[1] or match[4]):
        days, hours, rest, seconds = (int(part or 0) for part in match.groups())
        minutes = days * 1440 + hours * 60 + rest + math.ceil(seconds / 60)
    elif match and not match[3]:
        minutes = int(match[2])
    elif match:
        raise ValueError(f"Slurm reads {text} as minutes and seconds. For hours and minutes, write {text}:00")
    else:
        raise ValueError("write a time as 12h, 90m, 2d, 12:00:00 or 1-12:00:00")
    if minutes < MIN_MINUTES:
        raise ValueError(f"a job needs at least {MIN_MINUTES} minutes, and a bare number means minutes")
    return minutes


def _matching(pattern: str, advice: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        text = str(value) if isinstance(value, str | int) else ""
        if not re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE):
            raise ValueError(advice)
        return text

    return BeforeValidator(check)


def _one_line(value: str) -> str:
    # A line break would end the #SBATCH line and start a command.
    if not value.isprintable():
        raise ValueError("it must be one line, without control characters")
    return str(value)


def _options(options: dict[str, str]) -> dict[str, str]:
    named = {name.lstrip("-").replace("_", "-"): value for name, value in options.items()}
    for name in named:
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
            raise ValueError(f"'{name}' is not the long name of an option of sbatch, such as mail-user")
        for names, fix in _SET_ELSEWHERE.items():
            if name in names.split():
                raise ValueError(f"'{name}' cannot be set here. {fix}")
    return named


Line = Annotated[Name, AfterValidator(_one_line)]
Gpus = Annotated[str, _matching(r"0|([\w.-]+:)?[1-9]\d{0,2}", "write the GPUs of each job as 2, a100:2 or 0")]
Memory = Annotated[str, _matching(r"0|[1-9]\d{0,8}[MGT]B?", "write a whole number with its unit, such as 64G")]
SbatchOptions = Annotated[dict[str, Line], BeforeValidator(lambda value: value or {}), AfterValidator(_options)]


class SlurmSpec(Spec):
    partition: Line | None = None
    """As in `sbatch`."""
    account: Line | None = None
    """As in `sbatch`."""
    qos: Line | None = None
    """As in `sbatch`."""
    constraint: Line | None = None
    """As in `sbatch`."""
    gpus: Gpus | None = None
    """For each job: `2` or `a100:2`. By default 1, or 0 for an engine that needs none."""
    cpus: Annotated[int, Field(ge=1, le=4096)] | None = None
    """For each job. By default 4 per GPU, or 1."""
    mem: Memory | None = None
    """For each job, with a unit: `64G`. With local models, by default `32G` per GPU."""
    time: Annotated[int, BeforeValidator(_minutes)] = 240
    """For each attempt: minutes, `12h`, `2d` or `1-12:00:00`."""
    shards: Annotated[int, Field(ge=1, le=1000)] = 1
    """Jobs in the array, up to 1,000. Each loads every model."""
    parallel: Annotated[int, Field(ge=1)] | None = None
    """The most jobs that run at once."""
    setup: Several[str] = ()
    """Shell commands that run first, as written. They are not logged."""
    options: SbatchOptions = Field(default_factory=dict)
    """Other long options of `sbatch`, such as `{gres: "gpu:2", exclusive: true}`."""

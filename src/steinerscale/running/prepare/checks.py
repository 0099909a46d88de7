"""Checking each model before its weights load."""

from dataclasses import dataclass, field

from steinerscale import engines
from steinerscale.engines.base import EstimatingTokenizer
from steinerscale.errors import SteinerscaleError
from steinerscale.models import Model
from steinerscale.running.prepare.context_fit import ContextNeeds
from steinerscale.study.grid import Grid
from steinerscale.terminal import note


@dataclass
class Checked:
    longest: dict[Model, int] = field(default_factory=dict)
    """For each model that can run, the most tokens that one generation can need."""
    engines: dict[Model, str] = field(default_factory=dict)
    """Each model's engine, with `auto` settled."""
    failed: dict[Model, str] = field(default_factory=dict)


def check_models(grid: Grid, models: list[Model], *, has_gpu: bool | None = None) -> Checked:
    """Check each model's options and context length. A bad study raises, and an unavailable model goes in `failed`."""
    checked = Checked()
    for model in models:
        engine = checked.engines[model] = engines.choose_engine(model.engine, has_gpu=has_gpu)
        check_options(grid, engine, model)
        try:
            tokenizer = engines.load_tokenizer(engine, model.source)
        except SteinerscaleError as error:
            checked.failed[model] = str(error)
            continue
        if grid.study.enforce_format:
            engines.check_format(engine, model.source)
        needs = ContextNeeds(grid, model, tokenizer)
        for remark in needs.check(tokenizer.context_length):
            note(remark)
        checked.longest[model] = needs.worst.total
        if engine == "server" and isinstance(tokenizer, EstimatingTokenizer):
            # A server only checks this against what it lists, and an estimate is too rough to refuse on.
            checked.longest[model] = needs.of_whole_replies
    return checked


def check_options(grid: Grid, engine: str, model: Model) -> None:
    engines.check_engine(engine, model.source, grid.samplings(model), enforce_format=grid.study.enforce_format)

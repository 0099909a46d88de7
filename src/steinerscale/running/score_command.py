"""`steinerscale score`: adding a grader or verifiers to any log, and scoring what they lack."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.logs.reading import Log
from steinerscale.logs.runs import RunRecord, Scoring, time_after
from steinerscale.logs.scores import GRADER
from steinerscale.models import Model
from steinerscale.privacy import public_study
from steinerscale.running.backlog import Wanted
from steinerscale.running.blocks import Shard
from steinerscale.running.budget import allowance_of
from steinerscale.running.outcome import Outcome
from steinerscale.running.prepare.listing import new_id, software_versions
from steinerscale.running.prepare.models import Pins, resolve_model
from steinerscale.running.scoring_pass import ScoringPass
from steinerscale.running.workers.signals import Stop
from steinerscale.scoring.base import Scorer
from steinerscale.scoring.choosing import Chooser
from steinerscale.scoring.spec import GraderSpec, VerifierSpec
from steinerscale.spec_types import EngineSpec, ModelSpec, Spec, Sweep, check_priced

STUDY = "steinerscale score"
"""What the log knows all these commands by, as it knows a study by its name."""


class ScoreOptions(Spec):
    grader: GraderSpec | None = None
    verifiers: Sweep[VerifierSpec] = ()
    max_cost: Annotated[float, Field(ge=0)] | None = None

    @property
    def model_entries(self) -> list[ModelSpec]:
        return [model for spec in (self.grader, *self.verifiers) if spec for model in spec.model_entries]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_cost is not None:
            for model in self.model_entries:
                check_priced(model, EngineSpec())
        return self


def score_log(root: Path, options: ScoreOptions, tasks: Collection[str], drop: Sequence[str], shard: Shard) -> Outcome:
    outcome = Outcome(shard)
    with Stop() as stop:
        with suppress(KeyboardInterrupt):
            with stop.at_once():
                log = Log(root)
                chosen = _choose(log, options, tasks, drop)
                scoring = ScoringPass(root, lambda log: _wanted(log, chosen), shard.owns_item)
                _refuse_stopped_replies(scoring)
                scoring.check()
                record = _record(log, options, chosen, drop, shard)
                record.save(root)
            if scoring.lacking:
                simulated = any(scorer.simulated for scorer in record.scorers)
                scoring.run(record, allowance_of(record, log.catalog, simulated=simulated), outcome, stop)
        outcome.signal = stop.signals[0] if stop.signals else None
    return outcome


def _choose(log: Log, options: ScoreOptions, tasks: Collection[str], drop: Sequence[str]) -> dict[str, list[Scorer]]:
    """By task, the scorers to add. A kind's own grader needs no asking for."""
    groups = log.groups()
    names = sorted({group.task for group in groups})
    if unknown := [name for name in tasks if name not in names]:
        raise SteinerscaleError(f"{log.root} has no task '{unknown[0]}'. {suggest(unknown[0], names)}")
    groups = [group for group in groups if not tasks or group.task in tasks]
    listed = (applied.setting for group in groups for applied in log.scorers(group))
    labels = {scorer.label if scorer.role == "verifier" else GRADER for scorer in listed}
    if unknown := [label for label in drop if label not in labels]:
        raise SteinerscaleError(f"There is no '{unknown[0]}' to drop. {suggest(unknown[0], labels)}")
    pins, engine = Pins(log.catalog), EngineSpec()
    models: dict[str, Model] = {}
    for spec in options.model_entries:
        models[spec.model_dump_json()] = resolve_model(spec, engine, pins)
    chooser = Chooser(options.verifiers, lambda spec: models[spec.model_dump_json()], engine)
    chosen = {}
    for name in dict.fromkeys(group.task for group in groups):
        items = [logged.item for logged in log.catalog.items(name).values()]
        chosen[name] = chooser.for_task(name, items, options.grader)
        if chosen[name] and not all(item.question.strip() for item in items) and options.model_entries:
            raise SteinerscaleError(
                f"The log lacks the questions of {name}, so no model could judge its replies. Import it with a "
                "`question` column, or name other tasks with --task."
            )
    chooser.refuse_unused()
    for name, scorers in chosen.items():
        for scorer in scorers:
            if not any(scorer.setting.suits(group.team) for group in groups if group.task == name):
                real = "real" if scorer.setting.simulated else "simulated"
                raise SteinerscaleError(
                    f"The replies to {name} are {real}, and the model of {scorer.setting.title} is not. Real models "
                    "score real replies, and the simulated engine scores its own."
                )
    if not (drop or any(chosen.values())):
        raise SteinerscaleError("Say what should score the replies, with --grader or --verifier.")
    return chosen


def _wanted(log: Log, chosen: Mapping[str, Sequence[Scorer]]) -> Wanted:
    groups = (group for group in log.groups() if group.task in chosen)
    return {
        group: [(scorer, None) for scorer in chosen[group.task] if scorer.setting.suits(group.team)] for group in groups
    }


def _refuse_stopped_replies(scoring: ScoringPass) -> None:
    for part in scoring.lacking:
        if part.stopped:
            raise SteinerscaleError(
                f"{part.stopped:,} replies were stopped early by `replies: needed`, and {part.scorer.setting.title} "
                "reads whole ones. Add it to their study instead, whose next run continues them."
            )


def _record(
    log: Log, options: ScoreOptions, chosen: Mapping[str, Sequence[Scorer]], drop: Sequence[str], shard: Shard
) -> RunRecord:
    asked: dict[str, Any] = options.model_dump(mode="json", exclude_defaults=True)
    scorings = [
        Scoring(task=sorted(log.cells.tasks[name].refs), scorers=[one.setting for one in scorers], dropped=list(drop))
        for name, scorers in chosen.items()
    ]
    return RunRecord(
        id=new_id(),
        study=public_study({"name": STUDY, "max_cost": None} | asked),
        items={},
        cells=[],
        scorings=scorings,
        shard=shard,
        versions=software_versions(),
        started=time_after(log.catalog.runs, log.catalog.regradings),
        updated=time.time(),
        state="finished",
    )

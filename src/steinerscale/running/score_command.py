"""`steinerscale score`: adding a grader or verifiers to any log, and scoring what they lack."""

import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from steinerscale.engines.base import ENGINES
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.reruns.results import GRADER
from steinerscale.logs.runs import RunRecord, Scoring, time_after
from steinerscale.privacy import public_study
from steinerscale.running.blocks import Shard
from steinerscale.running.job import Job, stoppable
from steinerscale.running.outcome import Outcome
from steinerscale.running.prepare.grid import Pins, resolve_model
from steinerscale.running.prepare.listing import new_id, software_versions
from steinerscale.running.scoring_pass import ScoringPass
from steinerscale.scoring.base import GraderSpec, Scorer, VerifierSpec
from steinerscale.scoring.choosing import Chooser
from steinerscale.settings import speakers
from steinerscale.spec_types import EngineSpec, ModelSpec, Spec, Sweep, check_priced

_STUDY = "steinerscale score"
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
    outcome = Outcome(shard, only_scores=True)
    with stoppable(outcome) as stop:
        with stop.at_once():
            log = Log(root)
            groups = _groups(log, tasks, drop)
            chosen = _choose(log, groups, options)
            if not (drop or any(chosen.values())):
                raise SteinerscaleError("Say what should score the replies, with --grader or --verifier.")
            wanted = {
                group: [(scorer, None) for scorer in chosen[group.task] if scorer.setting.suits(group.team)]
                for group in groups
            }
            scoring = ScoringPass(log, wanted, shard.owns_item)
            for part in scoring.lacking:
                if part.stopped:
                    raise SteinerscaleError(
                        f"{part.stopped:,} replies were stopped early by `replies: needed`, and "
                        f"{part.scorer.setting.title} reads whole ones. Add it to their study instead, whose next run "
                        "continues them."
                    )
            scoring.check()
            record = _record(log, options, chosen, drop, shard)
            record.save(root)
        Job(log, record, outcome, stop, simulated=any(scorer.simulated for scorer in record.scorers)).score(scoring)
    return outcome


def _groups(log: Log, tasks: Collection[str], drop: Sequence[str]) -> list[Group]:
    """The groups of these tasks, or of all. Refuses a task, or a label to drop, that the log lacks."""
    groups = log.groups()
    names = sorted({group.task for group in groups})
    if unknown := [name for name in tasks if name not in names]:
        raise SteinerscaleError(f"{log.root} has no task '{unknown[0]}'. {suggest(unknown[0], names)}")
    groups = [group for group in groups if not tasks or group.task in tasks]
    listed = (applied.setting for group in groups for applied in log.scorers(group))
    labels = {scorer.label if scorer.role == "verifier" else GRADER for scorer in listed}
    if unknown := [label for label in drop if label not in labels]:
        raise SteinerscaleError(f"There is no '{unknown[0]}' to drop. {suggest(unknown[0], labels)}")
    return groups


def _choose(log: Log, groups: Sequence[Group], options: ScoreOptions) -> dict[str, list[Scorer]]:
    """By task, the scorers to add. A kind's own grader needs no asking for."""
    pins = Pins(log.catalog)
    models = {
        spec.model_dump_json(): resolve_model(_logged_model(log, spec), EngineSpec(), pins)
        for spec in options.model_entries
    }
    chooser = Chooser(options.verifiers, lambda spec: models[spec.model_dump_json()])
    chosen = {}
    for name in dict.fromkeys(group.task for group in groups):
        items = [logged.item for logged in log.catalog.items(name).values()]
        chosen[name] = chooser.for_task(name, items, options.grader)
        if chosen[name] and models and not all(item.question.strip() for item in items):
            raise SteinerscaleError(
                f"The log lacks the questions of {name}, so no model could judge its replies. Import it with a "
                "`question` column, or name other tasks with --task."
            )
        for scorer in chosen[name]:
            if not any(scorer.setting.suits(group.team) for group in groups if group.task == name):
                real = "real" if scorer.setting.simulated else "simulated"
                raise SteinerscaleError(
                    f"The replies to {name} are {real}, and the model of {scorer.setting.title} is not. Real models "
                    "score real replies, and the simulated engine scores its own."
                )
    chooser.refuse_unused()
    return chosen


def _logged_model(log: Log, spec: ModelSpec) -> ModelSpec:
    """A bare name that is the label of one of the log's models stands for that model, as it does in a study."""
    if spec.model_fields_set != {"id"}:
        return spec
    settings = [group.team for group in log.groups()] + [one for one in log.settings.values() if one.type == "protocol"]
    records = [record for setting in settings for label, record in speakers(setting) if label == spec.id]
    records = [record for record in records if record.population is None] or records  # A dry run gives way.
    if not records:
        return spec
    record = records[-1]
    # A log may be someone else's, so it never says which server gets a key, or which code is run.
    if record.engine or record.function or record.plugin:
        problem = "is reached through a server, a function or a plugin, which a log never supplies"
    elif any(other.identity() != record.identity() for other in records):
        problem = "stands for several models in this log"
    else:
        keys = {key: value for key, value in record.stated().items() if key in ModelSpec.model_fields}
        shaping = {"dtype", *ENGINES.named("auto").shaping_options(record.options)}
        keys["options"] = {name: value for name, value in record.options.items() if name in shaping}
        if record.population is not None:
            keys["engine"] = {"name": "simulated", "options": record.population}
        return ModelSpec.model_validate(keys | {"label": spec.id})
    if record.id == spec.id:
        return spec
    raise SteinerscaleError(
        f"'{spec.id}' {problem}. Write the model out as its study does: {{model: {{id: {record.id}, ...}}}}."
    )


def _record(
    log: Log, options: ScoreOptions, chosen: Mapping[str, Sequence[Scorer]], drop: Sequence[str], shard: Shard
) -> RunRecord:
    asked = options.model_dump(mode="json", exclude_defaults=True)
    scorings = [
        Scoring(task=sorted(log.cells.tasks[name].refs), scorers=[one.setting for one in scorers], dropped=list(drop))
        for name, scorers in chosen.items()
    ]
    return RunRecord(
        id=new_id(),
        study=public_study({"name": _STUDY, "max_cost": None} | asked),
        items={},
        cells=[],
        scorings=scorings,
        shard=shard,
        versions=software_versions(),
        started=time_after(log.catalog.runs, log.catalog.regradings),
        updated=time.time(),
        state="finished",
    )

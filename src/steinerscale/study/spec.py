"""What a study file may say. The fields' docstrings become `docs/reference/study-keys.md`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, SerializeAsAny, StringConstraints, model_validator

from steinerscale.privacy import public_study
from steinerscale.protocols.base import ProtocolSpec, read_protocol
from steinerscale.protocols.built_in import Debate, Judge
from steinerscale.scoring.base import GraderSpec, VerifierSpec
from steinerscale.spec_types import (
    SHAPES_REPLIES,
    EngineSpec,
    MinP,
    ModelSpec,
    Name,
    Penalty,
    RepetitionPenalty,
    Several,
    Spec,
    StopTexts,
    Sweep,
    Temperature,
    Tokens,
    TopK,
    TopP,
    Whole,
    check_priced,
)
from steinerscale.study.examples import ExamplesSpec
from steinerscale.study.slurm import SlurmSpec
from steinerscale.tasks.spec import TaskSpec

MAX_SETTINGS = 5_000
AnyProtocol = Annotated[SerializeAsAny[ProtocolSpec], BeforeValidator(read_protocol)]
Instruction = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]


class PromptSpec(Spec):
    shorthand = "template"

    template: Name
    label: Name | None = None


class MemberSpec(Spec):
    shorthand = "model"

    model: ModelSpec
    prompt: PromptSpec | None = None
    system: Instruction | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_model(cls, value: Any) -> Any:
        """A member may be written as a model is, with `prompt` and `system` among its keys."""
        if isinstance(value, dict) and "id" in value and "model" not in value:
            model = {key: setting for key, setting in value.items() if key not in ("prompt", "system")}
            return {"model": model, "prompt": value.get("prompt"), "system": value.get("system")}
        return value


class Study(Spec):
    name: Name = "study"
    """Runs under one name are one study. By default, the file's name."""
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    """Each reply's seed is derived from this."""
    plugins: Several[Name] = ()
    """Your own code: `.py` files beside the study, or importable modules."""
    tasks: Annotated[Sweep[TaskSpec], Field(min_length=1)]
    """Benchmarks, your own files or Hub datasets."""
    limit: Annotated[Whole, Field(ge=1)] | None = None
    """Only this many items from the start of each task."""
    models: Sweep[ModelSpec] = ()
    """Each forms teams of its own copies."""
    mixes: Annotated[
        dict[Name, Annotated[Several[MemberSpec], Field(min_length=2)]], BeforeValidator(lambda value: value or {})
    ] = Field(default_factory=dict)
    """Mixed teams, as `{LABEL: [MEMBER, ...]}`. A member is a model, its label, or `{model, prompt, system}`. A mix
    runs at its own size, and at each of `team_sizes` that is a multiple of it."""
    team_sizes: Sweep[Annotated[Whole, Field(ge=1, le=1024)]] = (1, 2, 3, 5, 10, 30)
    """Up to 1,024, each with replies of its own. With `samples`, it may be empty."""
    samples: Annotated[Whole, Field(ge=1, le=100_000)] | None = None
    """Each of `models` gives at least this many round-1 replies to each item, counting those of its teams."""
    rounds: Annotated[Whole, Field(ge=1, le=50)] = 3
    """Up to 50, counting round 1."""
    repeats: Annotated[Whole, Field(ge=1, le=10_000)] = 1
    """Independent teams of each size on each item."""
    prompt: Annotated[Sweep[PromptSpec], Field(min_length=1)] = (PromptSpec(template="answer_first"),)
    """A built-in prompt, a template file, or `{template: ..., label: ...}`. A list sweeps."""
    system: Annotated[Instruction | None, SHAPES_REPLIES] = None
    """A system turn. If the chat template has none, it opens the first user turn."""
    examples: ExamplesSpec | None = None
    """A file of few-shot examples, or `{path: ..., limit: ..., columns: ...}`."""
    personas: Annotated[Several[Instruction], SHAPES_REPLIES] = ()
    """Texts that are dealt round the team. Each member's prompt gets one."""
    enforce_format: bool = False
    """Constrain decoding to the prompt's format. A server must run vLLM for this."""
    temperature: Annotated[Sweep[Temperature], Field(min_length=1)] = (0.4,)
    """0 to 2. A list sweeps."""
    top_p: TopP = 1.0
    """1 keeps every token. A model's own sampling defaults are never used."""
    top_k: TopK = 0
    """0 keeps every token."""
    min_p: Annotated[MinP, SHAPES_REPLIES] = 0.0
    """Drops tokens with less than this share of the likeliest one's chance."""
    presence_penalty: Annotated[Penalty, SHAPES_REPLIES] = 0.0
    """-2 to 2, taken from the logit of each token that the reply already has."""
    frequency_penalty: Annotated[Penalty, SHAPES_REPLIES] = 0.0
    """The same, for each time that the reply has the token."""
    repetition_penalty: Annotated[RepetitionPenalty, SHAPES_REPLIES] = 1.0
    """Above 1, it lowers the chance of each token in the prompt or the reply."""
    stop: Annotated[StopTexts, SHAPES_REPLIES] = ()
    """Texts before which a reply ends, also within hidden reasoning."""
    max_tokens: Annotated[Sweep[Tokens], Field(min_length=1)] = (1024,)
    """For each reply, hidden reasoning included. A list sweeps."""
    replies: Literal["whole", "needed"] = "whole"
    """`needed` [stops a reply early](studies.md#generating-only-what-is-read)."""
    logprobs: bool = False
    """Log new replies' log-probabilities, for the confidence vote."""
    protocol: Annotated[Sweep[AnyProtocol], Field(min_length=1)] = (Debate(),)
    """What happens after round 1. A list sweeps."""
    judges: Sweep[Judge] = ()
    """Models that read a team's replies and decide."""
    verifiers: Sweep[VerifierSpec] = ()
    """What scores each round-1 reply without the reference."""
    engine: EngineSpec = EngineSpec()
    """`vllm`, `transformers`, `server`, `simulated`, or `{name: ..., options: ...}`. `auto` is vLLM where it can run,
    else transformers."""
    max_cost: Annotated[float, Field(ge=0)] | None = None
    """The most that all runs of the study may spend in one log, at its models' `price`."""
    slurm: SlurmSpec = SlurmSpec()
    """Resources for `steinerscale submit`."""
    _file: Path | None = PrivateAttr(None)

    @property
    def known_by_file(self) -> Path | None:
        """The study's file, if that states no `name`. Two such files are two studies, whatever they are called."""
        return self._file

    @property
    def scoring_entries(self) -> list[ModelSpec]:
        """The models of its verifiers and graders."""
        scorers = filter(None, [*self.verifiers, *self.graders.values()])
        return [model for scorer in scorers for model in scorer.model_entries]

    @property
    def graders(self) -> dict[str, GraderSpec | None]:
        return {task.task_name: task.grader for task in self.tasks}

    def public_record(self) -> dict[str, Any]:
        """The study as a log records it, without what may be secret."""
        return public_study(self.model_dump(mode="json"))

    @property
    def model_entries(self) -> list[ModelSpec]:
        """Every model that it mentions, but for the bare names that only point to an entry of `models`."""
        members = [member.model for members in self.mixes.values() for member in members]
        judges = [protocol.judge_model for protocol in (*self.protocol, *self.judges)]
        names = {name for model in self.models for name in (model.id, model.label)}
        others = filter(None, [*members, *judges, *self.scoring_entries])
        return [*self.models, *(model for model in others if model.model_fields_set != {"id"} or model.id not in names)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.models and not self.mixes:
            raise ValueError("the study names no model. Add `models: [ID]`, or `mixes`")
        self._check_sweeps()
        for model in self.model_entries:
            # Real replies to random ones, or random verdicts on real ones, would belong in neither kind of cell.
            if self.engine.for_model(model).simulated != self.engine.simulated:
                raise ValueError(
                    f"{model.id}: a simulated engine, or `load_format: dummy`, is for a whole study. Set it in the "
                    "study's `engine`, and on no model"
                )
            if self.max_cost is not None:
                check_priced(model, self.engine)
        names = [task.task_name for task in self.tasks]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two entries of `tasks` are both called '{repeated[0]}'. Give one a `label`")
        if self.examples:
            self.examples.as_task(self.tasks)  # It raises if the tasks are of several kinds.
        return self

    def _check_sweeps(self) -> None:
        conditions = len(self.prompt) * len(self.temperature) * len(self.max_tokens)
        if (settings := conditions * (1 + len(self.protocol) + len(self.judges))) > MAX_SETTINGS:
            raise ValueError(
                f"the study sweeps {settings:,} combinations of prompt, temperature, max_tokens and protocol, and the "
                f"limit is {MAX_SETTINGS:,}. Split it into several study files"
            )
        if len(self.temperature) > 1 and all(model.function for model in self.model_entries):
            raise ValueError("a `function` is told no temperature, so there is none to sweep. Remove the list")
        if self.models and not (self.team_sizes or self.samples):
            raise ValueError("`team_sizes` is empty. List some sizes, or ask for a pool with `samples: K`")
        if self.judges and not (self.team_sizes or self.mixes):
            raise ValueError("`judges` read teams, and `team_sizes` is empty. List some sizes, or write `judges: []`")
        if self.samples and not self.models:
            raise ValueError("`samples` fills the pool of each of `models`, and a mix has none. List its members there")
        if self.samples and len(set(self.personas)) > 1:
            raise ValueError("members with different `personas` form no pool, so `samples` has no use. Remove one key")

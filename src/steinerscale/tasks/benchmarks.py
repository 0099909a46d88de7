"""The built-in tasks: where each is published, and how its records become items. `BENCHMARKS` lists them."""

import csv
import json
import re
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from itertools import chain, zip_longest
from pathlib import Path
from string import ascii_uppercase

from pydantic import AliasChoices, AliasPath, Field, FiniteFloat

from steinerscale.core import Item, Kind, Step
from steinerscale.errors import SteinerscaleError
from steinerscale.tasks.sources import Loaded, Published, Record, Sample, Source, Subjects, find, packaged_data, records

_HUB_FILE = "test-00000-of-00001.parquet"
_GITHUB = "https://raw.githubusercontent.com"
_HUB = "https://huggingface.co/datasets"
_GSM8K_FOLDER = f"{_GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data"


class _Gsm8kRecord(Record):
    """Grade-school word problems (Cobbe et al. 2021)."""

    question: str
    answer: str

    def item(self, position: int) -> Item:
        reference = self.answer.rpartition("####")[2].strip().replace(",", "")
        return Item(f"gsm8k-{position:04}", "number", self.question.strip(), reference)


class _SocraticRecord(_Gsm8kRecord):
    """GSM8K in which each line of the solution answers a sub-question. Its last calculation is that step's result."""

    def item(self, position: int) -> Item:
        item = super().item(position)
        lines = [line.partition("**") for line in self.answer.rpartition("####")[0].strip().split("\n")]
        results = [re.findall(r"<<[^<>]*=(-?[\d.]+)>>", working) for _, _, working in lines]
        if not all(results) or float(results[-1][-1]) != float(item.reference):
            return item
        references = [*(found[-1] for found in results[:-1]), item.reference]
        questions = [question.strip() for question, _, _ in lines]
        subsets = ("distinct_steps",) if len(set(questions)) == len(questions) else ()
        return replace(item, steps=tuple(map(Step, questions, references)), subsets=subsets)


def _keep_with_steps(items: list[Item]) -> Loaded:
    kept = [item for item in items if item.steps]
    note = (
        f"gsm8k_steps leaves out {len(items) - len(kept):,} of {len(items):,} problems, in which a step has no "
        "calculated result or the last result is not the answer."
    )
    return kept, [note]


class _GsmHardRecord(Record):
    """GSM8K with large numbers (Gao et al. 2023). Its `code` field is never read."""

    input: str
    target: FiniteFloat

    def item(self, position: int) -> Item:
        is_whole = abs(self.target - round(self.target)) < 1e-9
        reference = str(round(self.target)) if is_whole else f"{Decimal(repr(self.target)):f}"
        subsets = ("paper",) if is_whole else ()
        return Item(f"gsm_hard-{position:04}", "number", self.input.strip(), reference, subsets=subsets)


class _MathRecord(Record):
    """The test split that Lightman et al. (2023) drew from MATH (Hendrycks et al. 2021)."""

    problem: str
    answer: str
    subject: str | None = None
    level: int | str | None = None

    def item(self, position: int) -> Item:
        columns = self.model_dump(include={"subject", "level"}, exclude_none=True)
        return Item(f"math500-{position:03}", "math", self.problem.strip(), self.answer.strip(), metadata=columns)


class _ArcRecord(Record):
    """ARC-Challenge's science questions (Clark et al. 2018). AI2 nests the options in `question`. The Hub does not."""

    id: str
    question: str = Field(validation_alias=AliasChoices(AliasPath("question", "stem"), "question"))
    choices: list[dict[str, str]] | dict[str, list[str]] = Field(
        validation_alias=AliasChoices(AliasPath("question", "choices"), "choices")
    )
    right: str = Field(alias="answerKey")

    def item(self, position: int) -> Item:
        if isinstance(self.choices, dict):
            options = dict(zip(self.choices.get("label", []), self.choices.get("text", []), strict=True))
        else:
            options = {option.get("label", ""): option.get("text", "") for option in self.choices}
        # Some items label their options 1 to 4. Prompts always use letters.
        letter = ascii_uppercase[list(options)[: len(ascii_uppercase)].index(self.right)]
        texts = tuple(text.strip() for text in options.values())
        subsets = ("paper",) if len(texts) == 4 else ()
        return Item(self.id, "choice", self.question.strip(), letter, texts, subsets=subsets)


SUBJECTS = tuple(
    """
    abstract_algebra anatomy astronomy business_ethics clinical_knowledge college_biology college_chemistry
    college_computer_science college_mathematics college_medicine college_physics computer_security
    conceptual_physics econometrics electrical_engineering elementary_mathematics formal_logic global_facts
    high_school_biology high_school_chemistry high_school_computer_science high_school_european_history
    high_school_geography high_school_government_and_politics high_school_macroeconomics
    high_school_mathematics high_school_microeconomics high_school_physics high_school_psychology
    high_school_statistics high_school_us_history high_school_world_history human_aging human_sexuality
    international_law jurisprudence logical_fallacies machine_learning management marketing medical_genetics
    miscellaneous moral_disputes moral_scenarios nutrition philosophy prehistory professional_accounting
    professional_law professional_medicine professional_psychology public_relations security_studies
    sociology us_foreign_policy virology world_religions
    """.split()  # noqa: SIM905
)

# The default subjects, each with its items' digest for `check_content`.
HARD_SUBJECTS = {
    "abstract_algebra": "1667e2d960371b05",
    "college_chemistry": "bdc89334ef8e88a3",
    "college_computer_science": "3b13a3f814202ea6",
    "college_mathematics": "e4c2d03970b5997e",
    "college_physics": "e9bb519e9e59f00c",
    "econometrics": "aa1e3d536d80bf65",
    "formal_logic": "9a39b72ec0dfe24d",
    "high_school_mathematics": "a3c3ccc9a1e870ff",
    "machine_learning": "cfcd4cbf50bf49c1",
}

# One small file holds every subject, so one checksum covers them all.
_MMLU = Source(
    f"mmlu/all/{_HUB_FILE}",
    f"{_HUB}/cais/mmlu/resolve/c30699e8356da336a370243923dbaf21066bb9fe/all/{_HUB_FILE}",
    "74a41822ce7d3def56e1682f958469c04642a5336a5ce912fa375fdb90fb25d7",
)


class _MmluRecord(Record):
    subject: str | None = None
    question: str
    choices: list[str]
    answer: int = Field(ge=0, lt=4)

    def item(self, position: int) -> Item:
        id, choices = f"{self.subject}-{position:04}", tuple(option.strip() for option in self.choices)
        return Item(id, "choice", self.question.strip(), "ABCD"[self.answer], choices, subsets=(str(self.subject),))


class Mmlu:
    """MMLU (Hendrycks et al. 2021). A subject may have a file of its own, in the authors' layout or the Hub's."""

    kind: Kind = "choice"
    subsets: tuple[str, ...] = ()

    def files(self, subjects: Subjects) -> list[Path]:
        return list(dict.fromkeys(map(self._file, subjects or HARD_SUBJECTS)))

    def load(self, subjects: Subjects) -> Loaded:
        read: dict[Path, dict[str, list[Item]]] = {}
        chosen = []
        for subject in subjects or HARD_SUBJECTS:
            path = self._file(subject)
            with _MMLU.reading(path):
                if path not in read:
                    read[path] = self._items_by_subject(path, subject)
                if not (items := read[path].get(subject)):
                    raise SteinerscaleError(f"{path} has no question on {subject}.")
                if subject in HARD_SUBJECTS:
                    _MMLU.check_content(path, items, HARD_SUBJECTS[subject])
            chosen.append(items)
        # The subjects take turns, or `limit: 50` would be a test of abstract algebra alone.
        return [item for item in chain.from_iterable(zip_longest(*chosen)) if item], []

    def _file(self, subject: str) -> Path:
        names = (f"{subject}_test.csv", f"test/{subject}_test.csv", f"{subject}/{_HUB_FILE}")
        return find(*(f"mmlu/{name}" for name in names)) or _MMLU.obtain()

    def _items_by_subject(self, path: Path, default_subject: str) -> dict[str, list[Item]]:
        if path.suffix == ".csv":
            with path.open(encoding="utf-8-sig") as file:
                rows = [
                    {"question": question, "choices": options, "answer": list("ABCD").index(letter.strip())}
                    for question, *options, letter in filter(None, csv.reader(file))
                ]
        else:
            rows = records(path)
        items: dict[str, list[Item]] = defaultdict(list)
        for record in map(_MmluRecord.model_validate, rows):
            record.subject = record.subject or default_subject
            items[record.subject].append(record.item(len(items[record.subject])))
        return items


_QUANTITY = re.compile(r"(?P<dollar>\$?)(?P<value>[-+]?[\d.]+(?:[eE][-+]?\d+)?)(?P<unit>.*)")
# Spellings that a reader, or Pint, would take for something else.
_UNITS = {"degree C": "degC", "degree F": "degF", "M": "mol/L", "ft.": "ft"}
# By position: units that the question shows to be mislabelled. Food calories are kilocalories.
_MEANT_UNITS = {233: "cents/mi", 322: "kcal", 432: "kcal"}


class _RealFpRecord(Record):
    """RealFP's Fermi problems (Kalyan et al. 2021). `context` and `program` give the answer away, and are never read.

    Many questions never say what unit their reference is in, so the prompt names it. Otherwise a mismatch would count
    as the model's bias. Units are respelt, and values are never changed.
    """

    question: str
    answer: str

    def item(self, position: int) -> Item:
        answer = _QUANTITY.fullmatch(self.answer.strip())
        if answer is None:
            raise ValueError(f"the answer {self.answer!r} is not a quantity")
        unit = re.sub(r" ?(\*\*?) ?", r"\1", answer["unit"].strip())
        unit = _MEANT_UNITS.get(position) or _UNITS.get(unit, unit)
        if answer["dollar"]:
            unit = f"USD/{unit.removesuffix('**-1')}" if unit else "USD"
        id = f"realfp-{position:03}"
        subsets = () if answer["dollar"] else ("paper",)
        return Item(id, "estimate", self.question.strip(), answer["value"], unit=unit or None, subsets=subsets)


def _mark_label_clean(items: list[Item]) -> Loaded:
    with packaged_data("realfp_audit.csv").open(encoding="utf-8", newline="") as file:
        clean = {row["item"] for row in csv.DictReader(file) if row["verdict"] == "plausible"}
    return [replace(item, subsets=(*item.subsets, "label_clean")) if item.id in clean else item for item in items], []


# Positions in the published file, model-labelled. A pattern would also drop the many questions that mention an
# earlier one but repeat what they need from it.
# fmt: off
_NEEDS_ANOTHER_QUESTION = {
    107, 108, 228, 387, 598, 801, 804, 811, 815, 816, 828, 832, 865, 922, 925, 934, 946, 975, 977, 1016, 1087,
    1091, 1151, 1367, 1374, 1428, 1588, 1598, 2114, 2205, 2207, 2210, 2218, 2221, 2225, 2431, 2432, 2433, 2436,
    2443, 2455, 2509, 2712, 2713, 3104, 3200, 3229, 3230, 3237,
}
# fmt: on
_NEEDS_THE_CONTESTANTS = {842, 1454, 1542, 2733, 2738}
_GARBLED = {1, 64, 83, 109, 227, 955, 1142, 1566, 1787, 2197, 2198, 2201, 2237, 3000}
# Its exponent of about -6e18 is itself rounded, so no answer could be known to be within one order of it.
_UNGRADABLE = {3135}
_UNUSABLE = _NEEDS_ANOTHER_QUESTION | _NEEDS_THE_CONTESTANTS | _GARBLED | _UNGRADABLE


class _SciOlyRecord(Record):
    """Science Olympiad questions, as collected in open-scioly-fermi. Each answer is an exponent of ten.

    The unusable ones above come from a search for such wording, so others remain. Of repeats, the first is kept, also
    in the 4 cases where the answers differ. Some exponents run into the millions, so rely on clipped errors.
    """

    question: str
    answer: int

    def item(self, position: int) -> Item:
        return Item(f"scioly-{position:04}", "estimate", self.question.strip(), f"1e{self.answer}")


def _drop_unusable(items: list[Item]) -> Loaded:
    usable = [item for position, item in enumerate(items) if position not in _UNUSABLE]
    first: dict[str, Item] = {}
    for item in usable:
        first.setdefault(" ".join(item.question.casefold().split()), item)
    note = (
        f"scioly: kept {len(first):,} of {len(items):,} questions. Dropped {len(usable) - len(first)} repeats "
        f"and {len(items) - len(usable)} that cannot stand alone or be graded."
    )
    return list(first.values()), [note]


class _Cluster(Record):
    count: int
    answers: list[str]


class SurveyRecord(Record):
    """ProtoQA's crowdsourced questions (Boratko et al. 2020). About 100 people each gave one answer to each."""

    id: str = Field(validation_alias=AliasPath("metadata", "id"))
    question: str = Field(validation_alias=AliasPath("question", "original"))
    clusters: dict[str, _Cluster] = Field(validation_alias=AliasPath("answers", "clusters"))
    survey: dict[str, int] = Field(validation_alias=AliasPath("answers", "raw"))
    """How many people gave each answer, whether or not it belongs to a cluster."""

    def item(self, position: int) -> Item:
        scoring = [{"answers": cluster.answers, "points": cluster.count} for cluster in self.clusters.values()]
        return Item(self.id, "list", self.question.strip(), json.dumps(scoring, ensure_ascii=False))


class _HumanEvalRecord(Record):
    """Python functions, each to be written from its docstring (Chen et al. 2021)."""

    task_id: str
    prompt: str
    test: str
    entry_point: str
    canonical_solution: str

    def item(self, position: int) -> Item:
        columns = {"entry_point": self.entry_point, "solution": self.canonical_solution}
        return Item(self.task_id, "code", self.prompt.strip(), self.test.strip(), metadata=columns)


PROTOQA = Published(
    "protoqa/dev.crowdsourced.jsonl",
    f"{_GITHUB}/iesl/protoqa-data/c6c5696cd0cc18d990499a431c2923cef8003104/data/dev/dev.crowdsourced.jsonl",
    "cd3bec04e9ec9294ebf5b75eda6eb0d5abcffec926407eaf852be9c744c67ce5",
    kind="list",
    record=SurveyRecord,
    digest="644ff314370dee2d",
)

BENCHMARKS: dict[str, Published | Mmlu | Sample] = {
    "gsm8k": Published(
        "gsm8k/test.jsonl",
        f"{_GSM8K_FOLDER}/test.jsonl",
        "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
        (f"gsm8k/main/{_HUB_FILE}", f"gsm8k/{_HUB_FILE}"),
        kind="number",
        record=_Gsm8kRecord,
        digest="f6a6968867d67adc",
    ),
    "gsm8k_steps": Published(
        "gsm8k_socratic/test_socratic.jsonl",
        f"{_GSM8K_FOLDER}/test_socratic.jsonl",
        "c96673362fa7a699f4836a9b6474a067448f95fe58064727501ee63ba4c3fdb6",
        (f"gsm8k/socratic/{_HUB_FILE}",),
        kind="number",
        record=_SocraticRecord,
        digest="2de4454fb962ece6",
        subsets=("distinct_steps",),
        finish=_keep_with_steps,
    ),
    "gsm_hard": Published(
        "gsm_hard/gsmhardv2.jsonl",
        f"{_GITHUB}/reasoning-machines/pal/f81ca2a9777f002f98a6b4d0f10b61bd5c8feb02/datasets/gsmhardv2.jsonl",
        "2032b0188a49ac0ec38cbe1e695e7d62d6dddc44bbb64f920728aca710e9ddef",
        kind="number",
        record=_GsmHardRecord,
        digest="e43e09d5fbd0d405",
        subsets=("paper",),
    ),
    "math500": Published(
        "math500/test.jsonl",
        f"{_HUB}/HuggingFaceH4/MATH-500/resolve/6e4ed1a2a79af7d8630a6b768ec859cb5af4d3be/test.jsonl",
        "35dc41080a3680858b27fa7e0533d2d547825316fc5dafe5d316f4ccc5a06132",
        kind="math",
        record=_MathRecord,
        digest="00b59b7d11a0bbf1",
    ),
    "arc": Published(
        f"arc/ARC-Challenge/{_HUB_FILE}",
        f"{_HUB}/allenai/ai2_arc/resolve/210d026faf9955653af8916fad021475a3f00453/ARC-Challenge/{_HUB_FILE}",
        "62f03257e737aed263f55c6abf87c7bb0028a44a6bdd2a26eb1279eb42c1d1e9",
        ("arc/ARC-Challenge-Test.jsonl", f"arc/{_HUB_FILE}", "arc/test.parquet", "arc/test.jsonl"),
        kind="choice",
        record=_ArcRecord,
        digest="5687288abf9e8a69",
        subsets=("paper",),
    ),
    "mmlu_hard": Mmlu(),
    "realfp": Published(
        "realfp/test_realfp.json",
        f"{_GITHUB}/allenai/fermi/dfd4ceec41ef5fa0fe63e24c6027f13730d39a36/data/realFP/test_realfp.json",
        "aefa45fe9c035d6a19aba46e2a895e0206c10e0fb38b2d5fe0718d740a9032d1",
        kind="estimate",
        record=_RealFpRecord,
        digest="032943f7b6cb87de",
        subsets=("paper", "label_clean"),
        finish=_mark_label_clean,
    ),
    "scioly": Published(
        "scioly/questions.json",
        f"{_GITHUB}/landy8697/open-scioly-fermi/dea8a2595651160d4f247f8a47ad9ca4aa2ceeee"
        "/formatted_test_data/questions.json",
        "61753b00978c7d95c7a0d38b93513bdb36d7f61e424d7fa3b96bf5722686d02a",
        kind="estimate",
        record=_SciOlyRecord,
        digest="4ef2e34379b9c503",
        finish=_drop_unusable,
    ),
    "protoqa": PROTOQA,
    "humaneval": Published(
        "humaneval/HumanEval.jsonl.gz",
        f"{_GITHUB}/openai/human-eval/6d43fb980f9fee3c892a914eda09951f772ad10d/data/HumanEval.jsonl.gz",
        "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef",
        kind="code",
        record=_HumanEvalRecord,
        digest="17dc2f303aa1be9b",
    ),
    "sample_arithmetic": Sample("number", "sample_arithmetic.jsonl"),
    "sample_fermi": Sample("estimate", "sample_fermi.jsonl"),
}

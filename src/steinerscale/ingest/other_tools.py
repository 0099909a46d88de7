"""Telling which tool wrote a file, and reading the files of other harnesses and papers as flat tables."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from steinerscale.core import Kind
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading import kind_named
from steinerscale.ingest.flat_table import HOW_TO_MAP, read_flat
from steinerscale.tabular.choices import split_options
from steinerscale.tabular.json_files import json_values
from steinerscale.tabular.reading import check_file, open_text, read_table
from steinerscale.tabular.spool import Spool, SpooledText
from steinerscale.tabular.table import InputTable, Layout
from steinerscale.tasks.benchmarks import PROTOQA, SurveyRecord
from steinerscale.tasks.sources import records

_LM_EVAL_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.:-]+)\.jsonl")
_NO_MATCH = "[invalid]"
_LM_EVAL_FIELDS = ("item", "reference", "question", "choices", "unit", "correct")
_SAMPLES_AT_ONCE = 200
_INSPECT_GRADES = {"C": "1", "P": "0.5", "I": "0", "N": "0"}
_DEBATE = re.compile(r"""\s*\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*\[\s*\[\s*\[\s*\{\s*"(role|content)"\s*:""")
_AFTER_OPTIONS = re.compile(r"\n| Explain your (answer|reasoning)\b")


def read_source(
    source: Path | pd.DataFrame,
    kind: Kind,
    columns: Mapping[str, str],
    filter_name: str | None,
    spool: Spool,
    *,
    keep_grades: bool,
) -> InputTable:
    """Any source of replies as a flat table. A JSON file's start tells which tool wrote it."""
    start = suffix = ""
    if isinstance(source, Path):
        check_file(source)
        suffix = source.suffix.lower()
    if suffix in (".json", ".jsonl"):
        with open_text(source) as file:
            start = file.read(2**20)
    opening = "".join(start[:300].split())
    # Long replies can put the later keys, and a long prompt even `resps`, beyond what was read.
    if '"doc_id":' in start and any(f'"{key}":' in start for key in ("filtered_resps", "resps", "gen_args_0")):
        return _read_lm_eval(source, columns, filter_name, spool, keep_grades=keep_grades)
    if filter_name is not None:
        raise SteinerscaleError("--filter is for lm-evaluation-harness samples files, and this is not one.")
    if suffix == ".eval" or (opening.startswith('{"version":') and '"status":' in opening and '"eval":{' in opening):
        table = _read_inspect(source, spool)
    elif _DEBATE.match(start):
        table = _read_debate(source, kind, spool)
    elif opening.startswith('{"metadata":{') and '"source":"umass-crowdsource"' in opening and not columns:
        table = _read_survey(source)
    else:
        return read_flat(source, columns, spool, needs_reference=not keep_grades)
    if columns:
        raise SteinerscaleError(f"{source} has no columns to choose from. Leave --column out.")
    return table


def _read_lm_eval(
    path: Path, columns: Mapping[str, str], filter_name: str | None, spool: Spool, *, keep_grades: bool
) -> InputTable:
    """Every repeat of every item in lm-evaluation-harness's samples, as raw text or as one filter's answers."""
    for field in columns:
        if field not in _LM_EVAL_FIELDS:
            raise SteinerscaleError(f"For lm-evaluation-harness, --column takes only: {', '.join(_LM_EVAL_FIELDS)}.")
    fields = dict.fromkeys((*_LM_EVAL_FIELDS, "resps", "filtered_resps", "filter", "metrics"), ())
    aliases = {"question": ("doc.question", "doc.problem"), "choices": ("doc.choices",)}
    mapping = {"item": "doc_id", "reference": "target", **columns}
    lines = read_table(path, Layout({**fields, **aliases}, [["resps"]], mapping, HOW_TO_MAP), spool)
    items, filters = lines.filled("item"), lines.texts("filter")
    lines.refuse_damaged()
    if filter_name is not None and filter_name not in filters:
        raise SteinerscaleError(f"{path} has no filter '{filter_name}'. {suggest(filter_name, set(filters))}")
    rows = [row for row, name in enumerate(filters) if filter_name in (None, name)]
    chosen = list(dict.fromkeys(filters[row] for row in rows))
    metrics = _metrics(lines)
    if keep_grades and len(chosen) > 1:
        raise SteinerscaleError(f"{path} has grades under {' and '.join(chosen)}. Choose one with --filter.")
    if keep_grades and len(metrics) > 1:
        raise SteinerscaleError(f"{path} has {' and '.join(metrics)}. Choose one with --column correct=METRIC.")

    # The file has a line for each item and filter, and each holds all of the item's replies.
    first_rows: dict[str, int] = {}
    for row in rows:
        first = first_rows.setdefault(items[row], row)
        if _replies(lines, first) != _replies(lines, row):
            fix = "Import each samples file by itself, as the harness wrote it."
            raise lines.error(row, f"item {items[row]} has other replies on {lines.places[first]}. {fix}")
    replies = {row: _replies(lines, row) for row in first_rows.values()}
    most = max(map(len, replies.values()))
    if keep_grades and most > 1:
        raise SteinerscaleError(f"{path} gives one grade to all {most} repeats, so --keep-grades has none to keep.")

    line_of_reply = [row for row in replies for _ in replies[row]]
    table = lines.take(line_of_reply)
    table.others = {}
    table.columns.pop("correct", None)
    if named := _LM_EVAL_FILE_NAME.fullmatch(path.name):
        table.columns["task"] = [named["task"]] * len(table)
        table.columns["model"] = [_model(path, named["date"])] * len(table)
    if keep_grades or filter_name is None:
        table.columns["response"] = [reply for row in replies for reply in replies[row]]
    # The filter `none` passes the whole reply on.
    if "response" not in table or (keep_grades and chosen != ["none"]):
        table.columns["answer"] = [answer for row in replies for answer in _filtered(lines, row, len(replies[row]))]
    if len(chosen) == len(metrics) == most == 1:
        (values,) = metrics.values()
        table.columns["correct"] = [values[row] for row in line_of_reply]
    scores = [score for name in chosen for score in _mean_scores(metrics, filters, name)]
    if scores and not keep_grades:
        table.notes.append(f"The harness's own scores: {'; '.join(scores)}.")
    return table


def _mean_scores(metrics: Mapping[str, list[float | None]], filters: list[str], filter_name: str) -> Iterator[str]:
    """Each metric's mean over one filter's lines, as in `exact_match with strict-match 10.0%`."""
    for metric, values in metrics.items():
        by_line = zip(values, filters, strict=True)
        given = [value for value, name in by_line if name == filter_name and value is not None]
        if given:
            label = metric if filter_name in ("", "none") else f"{metric} with {filter_name}"
            yield f"{label} {sum(given) / len(given):.1%}"


def _metrics(lines: InputTable) -> dict[str, list[float | None]]:
    """Each line's value of the metrics that are shares from 0 to 1. Older versions do not list their metrics."""
    listed = [name for names in lines.cells("metrics") if isinstance(names, list) for name in names]
    columns = {name: lines.others.get(name, []) for name in dict.fromkeys(map(str, listed or ["exact_match"]))}
    if "correct" in lines:
        columns = {lines.headers["correct"]: lines.cells("correct")}
    metrics = {}
    for name, cells in columns.items():
        with suppress(TypeError, ValueError):
            values = [None if cell is None else float(cell) for cell in cells]
            if values and all(value is None or 0 <= value <= 1 for value in values):
                metrics[name] = values
    return metrics


def _replies(lines: InputTable, row: int) -> list[str | SpooledText]:
    requests = lines.columns["resps"][row]
    replies = requests[0] if isinstance(requests, list) and len(requests) == 1 else None
    if not (isinstance(replies, list) and replies and all(isinstance(reply, str | SpooledText) for reply in replies)):
        raise lines.error(
            row,
            "this task scored likelihoods and holds no generated text. "
            "Run one with `output_type: generate_until`, `repeats` and sampling.",
        )
    return replies


def _filtered(lines: InputTable, row: int, count: int) -> list[Any]:
    """The answers that a line's filter extracted from its `count` replies, with None where it found none."""
    answers = lines.cells("filtered_resps")[row]
    if isinstance(answers, list) and len(answers) == 1 and isinstance(answers[0], list):
        answers = answers[0]
    if not isinstance(answers, list) or len(answers) != count:
        raise lines.error(
            row,
            f"this filter did not keep an answer for each of the {count} replies: it votes or takes the first. "
            "Leave --filter out, and the raw replies are graded.",
        )
    return [None if answer == _NO_MATCH else answer for answer in answers]


def _model(samples: Path, date: str) -> Any:
    """The model's name, from `results_DATE.json` or `x_DATE.json` beside the samples, which do not give it."""
    for results in sorted(samples.parent.glob(f"*_{date}.json")):
        with open_text(results) as file:
            for _, document in json_values(file, InputTable(results), lambda value: value):
                if isinstance(document, dict) and document.get("model_name"):
                    return document["model_name"]
    return None


def _read_inspect(path: Path, spool: Spool) -> InputTable:
    """An Inspect log, through Inspect's own reader. Each epoch of a sample is one reply."""
    samples = _header_and_samples(path)
    log = next(samples)
    table = InputTable(path)
    failed = 0
    for sample in samples:
        if sample.error or sample.output.error or getattr(sample, "invalidation", None):
            failed += 1
            continue
        usage = sample.output.usage
        cached = usage.input_tokens_cache_read if usage else None
        table.add_row(
            f"sample {sample.id}, epoch {sample.epoch}",
            task=log.eval.task.rpartition("/")[2],
            model=log.eval.model,
            item=sample.id,
            question=spool.keep(_question(sample.input)),
            reference=sample.target,
            choices=sample.choices,
            response=spool.keep(sample.output.completion),
            finish_reason=sample.output.stop_reason if sample.output.choices else None,
            # Inspect counts cached tokens apart from the other input tokens.
            prompt_tokens=usage.input_tokens + (cached or 0) + (usage.input_tokens_cache_write or 0) if usage else None,
            cached_tokens=cached,
            output_tokens=usage.output_tokens if usage else None,
            reasoning_tokens=usage.reasoning_tokens if usage else None,
            # A scorer has seen the target, so its verdict must never become a `score` that selects answers.
            correct=_verdict(sample.scores or {}),
            simulated=log.eval.model.startswith("mockllm/"),
        )
    if not table.places:
        raise SteinerscaleError(f"{path} holds no finished samples. Its status is '{log.status}'.")
    if failed:
        table.notes.append(f"Samples left out because they failed or were invalidated: {failed:,}.")
    if log.status != "success":
        table.notes.append(f"The evaluation's status is '{log.status}', so samples may be missing.")
    return table


def _verdict(scores: dict[str, Any]) -> str:
    """The grade on which a sample's scorers agree. If they disagree, all their grades joined, which reads as none."""
    values = (_INSPECT_GRADES.get(str(score.value), str(score.value)) for score in scores.values())
    return " and ".join(dict.fromkeys(values))


def _header_and_samples(path: Path) -> Iterator[Any]:
    """The log's header, and then its samples by epoch."""
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_sample_summaries, read_eval_log_samples_by_id
    except ImportError:
        raise SteinerscaleError("Reading Inspect logs needs Inspect: pip install 'steinerscale[inspect]'") from None
    # Only the .eval format can be read in parts, and without the transcript, which is most of a log.
    in_parts = path.suffix.lower() == ".eval"
    try:
        yield (log := read_eval_log(path.absolute(), header_only=in_parts, resolve_attachments=True))
        yield from sorted(log.samples or [], key=lambda sample: sample.epoch)
        summaries = read_eval_log_sample_summaries(path.absolute()) if in_parts else []
        keys = [(sample.id, sample.epoch) for sample in sorted(summaries, key=lambda sample: sample.epoch)]
        for start in range(0, len(keys), _SAMPLES_AT_ONCE):
            yield from read_eval_log_samples_by_id(
                path.absolute(),
                keys[start : start + _SAMPLES_AT_ONCE],
                resolve_attachments=True,
                exclude_fields={"events", "store", "messages"},
            )
    except Exception as error:  # Zip, JSON, zstd and Pydantic errors share no narrower base.
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        raise SteinerscaleError(f"Inspect cannot read {path}: {cause}") from None


def _question(prompt: Any) -> str:
    if isinstance(prompt, str):
        return prompt
    return next((message.text for message in reversed(prompt) if message.role == "user"), "")


def _read_debate(path: Path, kind: Kind, spool: Spool) -> InputTable:
    """`{question: [each agent's chat, answer]}`, as Du et al. (2023) write it. An agent's replies are its rounds."""
    table = InputTable(path)
    for number, (question, debate) in enumerate(_questions_and_debates(path, table, spool), 1):
        try:
            chats, reference, *_ = debate
            replies = [[_content(turn) for turn in chat if turn["role"] in ("assistant", "model")] for chat in chats]
        except (TypeError, ValueError, KeyError):
            replies = []
        if not any(replies):
            table.damaged[f"question {number}"] = "expected [each agent's chat, answer], with replies in the chats."
        options = _options_in(question) if kind_named(kind).has_choices else None
        for agent, own in enumerate(replies):
            for round, reply in enumerate(own, 1):
                table.add_row(
                    f"question {number}, agent {agent + 1}, round {round}",
                    question=question,
                    choices=options,
                    reference=reference,
                    protocol="debate",
                    team_size=len(replies),
                    agent=agent,
                    round=round,
                    response=spool.keep(reply),
                )
    table.refuse_damaged()
    return table


def _questions_and_debates(path: Path, table: InputTable, spool: Spool) -> Iterator[tuple[str, Any]]:
    with open_text(path) as file:
        for place, debates in json_values(file, table, spool.keep):
            if not isinstance(debates, dict):
                raise SteinerscaleError(f"{path}, {place}: expected an object with a debate under each question.")
            yield from debates.items()


def _content(message: dict[str, Any]) -> Any:
    """A message's text, which some clients save as a list of blocks."""
    content = message["content"]
    if isinstance(content, list):
        return "".join(str(block.get("text", "") if isinstance(block, dict) else block) for block in content)
    return content


def _options_in(question: str) -> list[str] | None:
    """The options within a prompt, so that an answer can name one by its text, and `(X)` is no answer."""
    options = split_options(question)[1]
    if options:
        options[-1] = _AFTER_OPTIONS.split(options[-1])[0]
    return options if options and all(options) else None


def _read_survey(path: Path) -> InputTable:
    """ProtoQA's survey, as the replies of a human crowd: one for each person's answer."""
    table = InputTable(path)
    with PROTOQA.reading(path):
        for position, record in enumerate(map(SurveyRecord.model_validate, records(path))):
            item = record.item(position)
            for answer in Counter(record.survey).elements():
                table.add_row(
                    f"question {item.id}",
                    task="protoqa",
                    model="human crowd",
                    condition="survey",
                    item=item.id,
                    question=item.question,
                    reference=item.reference,
                    answer=f"{answer};",  # With a semicolon, a comma within it separates nothing.
                )
    return table

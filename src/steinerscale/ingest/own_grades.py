"""A file's own grades: compared with steinerscale's, or with `--keep-grades` stored in their place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from steinerscale.core import Item, Kind
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import Grade, kind_named
from steinerscale.grading.references import NO_REFERENCE
from steinerscale.hashing import text_hash
from steinerscale.ingest import column_values
from steinerscale.logs.schema import EXTRACTED
from steinerscale.regrading import grade_stored, kept_grade, raise_if_failed
from steinerscale.tabular import Table

_VERDICTS = {
    **dict.fromkeys(("true", "yes", "y", "correct", "right", "pass"), 1.0),
    **dict.fromkeys(("false", "no", "n", "incorrect", "wrong", "fail"), 0.0),
}
_GRADE_COLUMNS = ("credit", "correct")
_LONGEST_KEY = 200


def _verdict_texts(table: Table, names: Sequence[str] = _GRADE_COLUMNS) -> list[str]:
    """Each row's text in the first of these columns that it fills, or an empty one."""
    texts = [""] * len(table)
    for name in reversed(names):
        if name in table:
            cells = (str("" if cell is None else cell).strip() for cell in table.cells(name))
            texts = [text if column_values.is_missing(cell) else cell for cell, text in zip(cells, texts, strict=True)]
    return texts


def read_grades(table: Table, *, needed: bool, names: Sequence[str] = _GRADE_COLUMNS) -> list[float | None]:
    """Each row's grade from 0 to 1. An unreadable one is an error if grades are `needed`, and otherwise a note."""
    texts = _verdict_texts(table, names)
    known = {text: _credit(text) for text in set(texts)}
    odd = [row for row, text in enumerate(texts) if known[text] is None and text]
    if odd and needed:
        raise table.error(
            odd[0],
            f"the grade is {texts[odd[0]]:.40}, and --keep-grades needs true, false or a number from "
            f"0 to 1. {len(odd):,} of {len(texts):,} have none of these.",
        )
    if odd:
        table.notes.append(
            f"The file's grades that are not true, false or from 0 to 1, such as {texts[odd[0]]:.40} on "
            f"{table.places[odd[0]]}, were not compared with steinerscale's: {len(odd):,}."
        )
    return [known[text] for text in texts]


def _credit(text: str) -> float | None:
    try:
        credit = float(text.replace(",", "."))
    except ValueError:
        return _VERDICTS.get(text.lower())
    return credit if 0 <= credit <= 1 else None


def with_verdicts(table: Table, kind: Kind) -> Table:
    """For `--keep-grades`, the table less the replies that nobody graded. An empty reply needs no verdict: it is wrong.

    To count the others as wrong, or to grade them here, would pass for the file's own verdict.
    """
    if kind_named(kind).approximate:
        raise SteinerscaleError(
            "Estimates are analysed by their errors, not as right or wrong. Leave --keep-grades out."
        )
    verdicts = _verdict_texts(table)
    if not any(verdicts):
        raise SteinerscaleError(f"{table.path} has no grade for each reply, so --keep-grades has nothing to keep.")
    replies = zip(table.cells("response"), table.cells("answer"), strict=True)
    for row, (response, answer) in enumerate(replies):
        if not verdicts[row] and not str(response or "").strip() and column_values.is_missing(str(answer)):
            verdicts[row] = "0"
    table.columns["credit"] = list(verdicts)
    if "" not in verdicts:
        return table
    table.notes.append(
        f"Replies left out because their verdict is empty, as on {table.places[verdicts.index('')]}: "
        f"{verdicts.count(''):,} of {len(table):,}. If your grader fails more often on wrong replies, the scores are "
        "too high."
    )
    return table.take([row for row, verdict in enumerate(verdicts) if verdict])


def grades_to_keep(table: Table, keep_grades: bool) -> list[float | None]:
    """Each row's grade to store, or None: all with `keep_grades`, or else those of an export's `kept_grade` column."""
    return read_grades(table, needed=True) if keep_grades else read_grades(table, needed=False, names=["kept_grade"])


def comparison_note(table: Table, theirs: Sequence[float | None], ours: dict[int, float]) -> list[str]:
    """A note on how often the file's grades (`theirs`) agree with steinerscale's (`ours`). Both are by row."""
    rows = sorted(row for row in ours if theirs[row] is not None)
    if not rows:
        return []
    disputed = [row for row in rows if abs((theirs[row] or 0) - ours[row]) > 1e-3]
    note = f"The grades agree with the file's own on {len(rows) - len(disputed):,} of {len(rows):,} replies."
    if disputed:
        places = dict.fromkeys(table.places[row] for row in disputed[:3])
        own, logged = (sum(grades[row] or 0 for row in rows) / len(rows) for grades in (theirs, ours))
        note += (
            f" By the file's, {own:.1%} are right. The log holds steinerscale's, {logged:.1%}, unless you import with "
            f"--keep-grades. See, for example, {'; '.join(places)}."
        )
    return [note]


def read_without_reference(item: Item, text: str, reader: str, finish_reason: str | None) -> Grade:
    """Read only the answer of a reply whose grade is kept. An unreadable extracted answer stands as its own text."""
    read = grade_stored(replace(item, reference=NO_REFERENCE), text, reader, finish_reason)
    raise_if_failed(read)
    if read.answer is None and reader == EXTRACTED and not column_values.is_missing(text):
        return Grade(_key(text))
    return read


def apply_kept_grades(
    table: Table, read: dict[int, Grade], kept: Sequence[float | None], texts: Sequence[object]
) -> None:
    """Give the rows of `read` the file's grades, in place.

    A reply with credit cannot abstain. If one has no answer, then every reply without one votes under its own text,
    right or wrong, since telling them apart would let the grades into the vote.
    """
    unanswered = [row for row, grade in read.items() if grade.answer is None]
    if right := {_key(str(texts[row])) for row in unanswered if kept[row]}:
        for row in unanswered:
            # "None" stands for no answer, unless it is a right one.
            if (text := str(texts[row]).strip()) and (not column_values.is_missing(text) or text in right):
                read[row] = Grade(_key(text))
            elif kept[row]:
                raise table.error(row, "the reply is graded right, but is empty. Give its text or its answer.")
        table.notes.append(
            f"Replies without a readable answer, each of which votes for its own text: {len(unanswered):,}. "
            "An `answer` column would say which of them agree."
        )
    for row, grade in read.items():
        read[row] = kept_grade(grade.answer, kept[row] or 0, grade.reason)


def inconsistency_note(votes: Iterable[tuple[object, Grade]]) -> list[str]:
    """A note on answers that are graded both right and wrong on one item, from (item, grade) pairs."""
    verdicts: dict[tuple[object, str], set[float]] = defaultdict(set)
    for item, grade in votes:
        if grade.answer is not None:
            verdicts[item, grade.answer].add(grade.credit or grade.correct)
    mixed = sum(len(credits) > 1 for credits in verdicts.values())
    note = (
        f"Answers that the file grades right in one reply and wrong in another to the same item: {mixed:,}. "
        "A vote for one scores the share of its replies that are right."
    )
    return [note] if mixed else []


def _key(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_KEY else f"{text[:40]}… ({text_hash(text):016x})"

"""Grading imported replies. A file's own grades are compared with ours, or with `--keep-grades` stored instead."""

from collections.abc import Sequence
from dataclasses import replace

from steinerscale.errors import SteinerscaleError
from steinerscale.grading import NO_REFERENCE, Grade, Transcript
from steinerscale.hashing import text_hash
from steinerscale.ingest.flat_table import Reply, is_missing
from steinerscale.ingest.teams import grouped
from steinerscale.logs.schema import EXTRACTED
from steinerscale.regrading import grade_stored, kept_grade, raise_if_failed
from steinerscale.tabular.table import InputTable

_VERDICTS = {
    **dict.fromkeys(("true", "yes", "y", "correct", "right", "pass"), 1.0),
    **dict.fromkeys(("false", "no", "n", "incorrect", "wrong", "fail"), 0.0),
}
GRADE_COLUMNS = ("credit", "correct")
_LONGEST_KEY = 200


def _verdicts(table: InputTable, names: Sequence[str]) -> list[str]:
    """Each row's text in the first of these columns that it fills, or an empty one."""
    verdicts = [""] * len(table)
    for name in names:
        for row, cell in enumerate(table.columns.get(name, [])):
            if not verdicts[row] and not is_missing(str(cell)):
                verdicts[row] = str(cell).strip()
    return verdicts


def own_grades(table: InputTable, names: Sequence[str], *, needed: bool = False) -> dict[int, float]:
    """By row, the file's grades from 0 to 1. An unreadable one is an error if they are `needed`, and else a note."""
    verdicts = _verdicts(table, names)
    credits = {verdict: _credit(verdict) for verdict in set(verdicts)}
    if odd := [row for row, verdict in enumerate(verdicts) if verdict and credits[verdict] is None]:
        problem = (
            f"the grade is {verdicts[odd[0]]:.40}, and not true, false or a number from 0 to 1. "
            f"Such grades: {len(odd):,} of {len(table):,}."
        )
        if needed:
            raise table.error(odd[0], f"{problem} --keep-grades cannot keep them.")
        table.notes.append(f"On {table.places[odd[0]]}, {problem} They were not compared with steinerscale's.")
    by_row = (credits[verdict] for verdict in verdicts)
    return {row: credit for row, credit in enumerate(by_row) if credit is not None}


def _credit(text: str) -> float | None:
    try:
        credit = float(text.replace(",", "."))
    except ValueError:
        return _VERDICTS.get(text.lower())
    return credit if 0 <= credit <= 1 else None


def with_verdicts(table: InputTable) -> InputTable:
    """For `--keep-grades`, the table less the replies that nobody graded. An empty reply needs no verdict: it is wrong.

    To count the others as wrong, or to grade them here, would pass for the file's own verdict.
    """
    verdicts = _verdicts(table, GRADE_COLUMNS)
    if not any(verdicts):
        raise SteinerscaleError(f"{table.path} has no grade for each reply, so --keep-grades has nothing to keep.")
    replies = zip(table.cells("response"), table.cells("answer"), strict=True)
    for row, (response, answer) in enumerate(replies):
        if not verdicts[row] and not str(response or "").strip() and is_missing(str(answer)):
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


def grade_replies(new: list[Reply], replies: list[Reply]) -> None:
    """Grade the `new` ones among a team's `replies` to a task, unless their grades are kept."""
    turns = grouped(replies, "team_key", "protocol", "round")
    ungraded = (reply for reply in new if reply.kept_grade is None)
    for (team, protocol, round), turn in grouped(ungraded, "team_key", "protocol", "round").items():
        # The members could copy the team's replies in the rounds before.
        earlier = (turns.get((team, protocol if before > 1 else None, before), []) for before in range(1, round))
        by_agent = (sorted(members, key=lambda reply: reply.agent) for members in earlier)
        shown = Transcript(str(reply.response) for members in by_agent for reply in members)
        known: dict[object, Grade] = {}  # Members often give the very same text.
        for reply in turn:
            key = reply.reply_hash, reply.reader, reply.finish_reason
            if key not in known:
                known[key] = grade_stored(reply.asked, str(reply.response), reply.reader, reply.finish_reason, shown)
                raise_if_failed(known[key])
            reply.grade = known[key]


def compare_grades(table: InputTable, graded: list[Reply]) -> None:
    """Note how often the file's grades agree with steinerscale's."""
    theirs = own_grades(table, GRADE_COLUMNS)
    ours = {reply.row: credit_of(reply) for reply in graded if reply.row in theirs and reply.kept_grade is None}
    if not ours:
        return
    disputed = sorted(row for row in ours if abs(theirs[row] - ours[row]) > 1e-3)
    note = f"The grades agree with the file's own on {len(ours) - len(disputed):,} of {len(ours):,} replies."
    if disputed:
        places = dict.fromkeys(table.places[row] for row in disputed[:3])
        own, logged = (sum(grades[row] for row in ours) / len(ours) for grades in (theirs, ours))
        note += (
            f" By the file's, {own:.1%} are right. The log holds steinerscale's, {logged:.1%}, unless you import with "
            f"--keep-grades. See, for example, {'; '.join(places)}."
        )
    table.notes.append(note)


def credit_of(reply: Reply) -> float:
    return reply.grade.credit or float(reply.grade.correct)


def apply_kept(table: InputTable, replies: list[Reply], credits: dict[int, float], answers: list[str] | None) -> None:
    """Give replies the file's `credits` as their grades, each with an answer to vote by. Everything is by row.

    That comes from the file's `answers` if it has them, since those are what it graded. A reply with credit cannot
    abstain. If one has no answer, then every reply without one votes under its own text, right or wrong, since telling
    them apart would let the grades into the vote.
    """
    kept = [replies[row] for row in credits]
    for reply in kept:
        reply.kept_grade = credits[reply.row]
        text = answers[reply.row] if answers else str(reply.response)
        reader = EXTRACTED if answers else reply.reader
        reply.grade = grade_stored(replace(reply.asked, reference=NO_REFERENCE), text, reader, reply.finish_reason)
        raise_if_failed(reply.grade)
        if reply.grade.answer is None and reader == EXTRACTED and not is_missing(text):
            reply.grade = Grade(_key(text))
    unanswered = [reply for reply in kept if reply.grade.answer is None]
    if right := {_key(str(reply.response)) for reply in unanswered if reply.kept_grade}:
        for reply in unanswered:
            # "None" stands for no answer, unless it is a right one.
            text = str(reply.response).strip()
            if text and (not is_missing(text) or text in right):
                reply.grade = Grade(_key(text))
            elif reply.kept_grade:
                raise table.error(reply.row, "the reply is graded right, but is empty. Give its text or its answer.")
        table.notes.append(
            f"Replies without a readable answer, each of which votes for its own text: {len(unanswered):,}. "
            "An `answer` column would say which of them agree."
        )
    for reply in kept:
        reply.grade = kept_grade(reply.grade.answer, credits[reply.row], reply.grade.reason)

    votes = grouped((reply for reply in kept if reply.grade.answer is not None), "task", "item", "grade.answer")
    if mixed := sum(len({reply.kept_grade for reply in alike}) > 1 for alike in votes.values()):
        table.notes.append(
            f"Answers that the file grades right in one reply and wrong in another to the same item: {mixed:,}. "
            "A vote for one scores the share of its replies that are right."
        )


def _key(text: str) -> str:
    """The vote key of a text that the grader cannot read: the text itself, or a digest of a long one."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_KEY else f"{text[:40]}… ({text_hash(text):016x})"

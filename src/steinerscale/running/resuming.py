"""Building on the log: a work unit's unfinished turns, with the stored replies that they read, keep or continue."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from steinerscale.engines.base import Reply, Tokenizer
from steinerscale.grading import Transcript
from steinerscale.logs.identity import seed
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import STOPPED_EARLY
from steinerscale.logs.storage.store import REPLY_KEY
from steinerscale.regrading import grade_stored
from steinerscale.running.blocks import in_batches
from steinerscale.running.early_stops import continuing
from steinerscale.running.requests import PendingRequest, pattern_of
from steinerscale.running.rows import OF_THE_START, OF_THE_WHOLE
from steinerscale.running.survey import Logged, WorkUnit, why_not_continued
from steinerscale.running.turns import GradedReply, StoredRow, Turn, families
from steinerscale.study.grid import Grid

_ROWS_AT_ONCE = 10_000
_BYTES_AT_ONCE = 24 * 2**20
_STORED = (*REPLY_KEY, *OF_THE_START, *OF_THE_WHOLE, "finish_reason", "run", "prompt_hash", "reader", "picked", "part")

_Wanted = dict[str, dict[int, Turn]]
"""By a team's id: positions among its logged rows, each with the turn that needs that row."""


def ready_turns(grid: Grid, log: Log, unit: WorkUnit) -> Iterator[Turn]:
    """The turns that the log alone makes ready. Those that wait for them are linked to them."""
    most_texts = _BYTES_AT_ONCE / max(map(log.generations.row_bytes, unit.team_ids))
    for blocks in in_batches(unit.blocks, _ROWS_AT_ONCE // unit.rows_per_block(grid)):
        logged = Logged(log, unit, blocks, _STORED)
        unfinished: list[Turn] = []
        wanted: _Wanted = defaultdict(dict)
        for family in (family for block in blocks for family in families(grid, unit.team, block)):
            logged.mark_missing(family)
            lacking = [turn for turn in family if turn.missing]
            unfinished += lacking
            if logged.items:
                _add_wanted(wanted, logged, lacking)
            # Families that need texts are gathered, since each reading of texts is a pass over the log's files.
            if not wanted or sum(map(len, wanted.values())) >= most_texts:
                yield from _start(logged, unfinished, wanted)
                unfinished, wanted = [], defaultdict(dict)
        yield from _start(logged, unfinished, wanted)


def _add_wanted(wanted: _Wanted, logged: Logged, lacking: list[Turn]) -> None:
    for source in {source for turn in lacking for source in (turn, *turn.earlier, *turn.needs)}:
        for row in logged.rows(source.team.setting.id, source.id):
            wanted[source.team.setting.id][row] = source
    for turn in lacking:
        for team_id, turn_id in turn.shorter_turns():
            for row in logged.rows(team_id, turn_id):
                wanted[team_id][row] = turn


def _start(logged: Logged, unfinished: list[Turn], wanted: _Wanted) -> list[Turn]:
    """Give the turns their stored replies, and list those of the unfinished ones that are ready."""
    stored: list[tuple[Turn, StoredRow]] = []
    for team_id, turns in wanted.items():
        stored += [(turns[position], row) for position, row in logged.with_responses(team_id, list(turns))]
    # A reply's grade depends on the replies of the rounds before it.
    transcript_of = cache(Turn.transcript)
    for turn, row in sorted(stored, key=lambda recalled: recalled[0].plan.round):
        _recall(turn, row, transcript_of(turn))
    for turn in unfinished:
        for earlier in turn.needs:
            if earlier.missing:
                earlier.waiting.append(turn)
    # Listed now: by the time the last is taken, replies will have made others ready.
    return [turn for turn in unfinished if turn.is_ready]


def _recall(turn: Turn, row: StoredRow, shown: Transcript) -> None:
    """Give a turn a reply that the log holds, in its own cell or in one with a lower `max_tokens`."""
    agent = row["agent"]
    if row["turn"] != turn.id:
        key, ids = (agent, row["prompt_hash"]), [id for _, id in turn.shorter_turns()]
        turn.shorter[key] = min(row, turn.shorter.get(key, row), key=lambda stored: ids.index(stored["turn"]))
        return
    # A member's reply is read as its prompt is read today, whichever grader read it first.
    reader = row["reader"] if turn.judge else turn.reader_of(agent)
    graded = grade_stored(turn.item, row["response"], reader, row["finish_reason"], shown)
    turn.replies[agent] = GradedReply(row["response"], row["reply_hash"], graded, row["finish_reason"], row["picked"])
    turn.part = max(turn.part, row["part"] or 0)
    if agent in turn.missing:
        turn.stopped[agent] = row


def reuse_stored(turn: Turn, pending: PendingRequest, tokenizer: Tokenizer) -> Reply | None:
    """Make a request go on from what the log has of its reply. Returns the reply, if the log has enough of it.

    A reply under a lower `max_tokens` is the start of one under a higher, if the prompt is the same. So a later round
    is reused too, unless a reply that it quotes has changed. Whether a reply is reused never depends on its own text.
    """
    agent, request = pending.agent, pending.request
    stored = turn.stopped.get(agent)
    if not stored and (shorter := turn.shorter_turns()) and not why_not_continued(turn, agent):
        stored = turn.shorter.get((agent, pending.prompt_hash or 0))
        # A killed job lacks the replies that took longest. Other seeds for those alone would favour short ones.
        request.seed = seed(shorter[-1][1], agent)
    if not stored:
        return None
    if stored["output_tokens"] is None:
        stored["output_tokens"] = len(tokenizer.token_ends(stored["response"]))
    text, finish, tokens = stored["response"], stored["finish_reason"], stored["output_tokens"]
    quotable = (stored["quotable_tokens"], stored["quotable_words"]) if finish == STOPPED_EARLY else (-1, -1)
    if finish == "stop" or (quotable[0] >= turn.quotable.tokens and quotable[1] >= turn.quotable.words):
        pending.stored = stored
        return Reply(request.id, text, finish, output_tokens=tokens)
    if text and tokens >= request.sampling.max_tokens:  # The limit that was raised is another model's.
        pending.stored = stored
        return Reply(request.id, text, "length", output_tokens=tokens)
    pending.request = continuing(request, pattern_of(turn, agent), text, tokens)
    pending.stored = stored if pending.request.start else None
    return None

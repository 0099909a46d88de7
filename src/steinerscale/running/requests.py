"""From a turn whose parents have replied to the requests of its speakers."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from steinerscale.core import Item, Said, TurnState, View
from steinerscale.engines.base import Reply, Request, Sampling, SimulationHints, Tokenizer
from steinerscale.grading import answer_pattern, best_answer, opening_span, visible_span
from steinerscale.grading.extract.judge_pick import pick_pattern
from steinerscale.logs.identity import seed
from steinerscale.models import Model
from steinerscale.protocols.briefing import Briefing
from steinerscale.protocols.messages import LaterPrompts, Messages, Shown, first_round, step_as_asked
from steinerscale.protocols.quoting import DONOR, OWN, Excerpt, Quote, cut_to_budget, excerpt, turn_code
from steinerscale.running.early_stops import enforced_pattern, settling_line
from steinerscale.running.turns import GradedReply, StoredRow, Turn

_WRITTEN_VERDICT = "([\\s\\S]*\n)?FINAL: <answer>"


@dataclass(slots=True)
class PendingRequest:
    """A request, with what its row must record."""

    request: Request
    agent: int
    reader: str
    persona: str | None = None
    seen: str | None = None
    variables: str | None = None
    order: Sequence[int] = ()
    """For a judge, the agents in the order shown."""
    passed: int | None = None
    """For a step: the member whose answer to the step before is shown."""
    prompt_hash: int | None = None
    carried_over: Reply | None = None
    """For a speaker that its protocol does not ask: the earlier reply that stands."""
    stored: StoredRow | None = None
    """The logged reply that it continues, or that is kept in its place."""


class Quoter:
    """Cuts earlier replies down to what one model is shown."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._token_ends = tokenizer.token_ends

    def reply(self, turn: Turn, agent: int, budget: int | None, answer_only: bool) -> Excerpt:
        """A speaker's reply in a finished turn, within a budget of tokens or else whole."""
        reply = turn.replies[agent]
        response, answer = reply.response, reply.grade.span if reply.picked is None else None
        prompt, as_member = turn.prompt_of(agent), turn.plan.role == "member"
        # An answer that the harness computed is nowhere in the text.
        result = reply.grade.answer if as_member and prompt.reader != "marked" else None
        if answer_only:
            shown = answer or (0, 0)
        elif as_member and prompt.answers_first and settling_line(turn.item, response):
            shown = opening_span(response)
        else:
            shown = visible_span(response)
        if budget is None:
            return excerpt(response, [shown], result=result)
        return cut_to_budget(response, shown, answer, budget, self._token_ends, result)

    def answer(self, text: str, budget: int) -> str:
        """The answer to a step, within a budget of tokens."""
        return text[: self._token_ends(text)[:budget][-1]]


def requests_for(
    turn: Turn, agents: Sequence[int], model: Model, quoter: Quoter, briefing: Briefing | None = None
) -> list[PendingRequest]:
    """The requests of some of a turn's agents, for all of which `model` speaks. `briefing` replaces the team's own."""
    if not agents:
        return []
    briefing = briefing or turn.condition.briefing.for_team(turn.slot.item, turn.slot.id, turn.repeat)
    briefing = briefing.seated(turn.team.setting, turn.size)
    if turn.plan.step:
        return _step(turn, agents, model, quoter, briefing)
    if turn.parent:
        return list(_LaterTurn(turn, model, quoter, briefing).requests(agents))
    return list(_openings(turn, agents, model, turn.item, briefing))


def pattern_of(turn: Turn, agent: int, listed: int = 1) -> str | None:
    """The pattern that a speaker's reply is held to, if any. A judge is shown so many `listed` replies."""
    if not turn.plan.answers:
        return None
    if not (judge := turn.judge):
        return enforced_pattern(turn.prompt_of(agent), turn.condition)
    if not (judge.enforce_format and turn.condition.setting.enforce_format):
        return None
    return pick_pattern(listed) if judge.mode == "pick" else _WRITTEN_VERDICT


def _sampling(turn: Turn, model: Model, pattern: str | None) -> Sampling:
    item, sampling, regex = turn.item, turn.condition.sampling, None
    if pattern:
        answer = answer_pattern(item.kind, len(item.choices or ()) or None, turn.condition.setting.patterns)
        regex = pattern.replace("<answer>", f"({answer})")
        regex = regex.replace("\n", "\\n")  # vLLM refuses a raw line break in a character class.
    temperature, limit = sampling.temperature, model.max_tokens or sampling.max_tokens
    if judge := turn.judge:
        temperature, limit = judge.temperature, judge.max_tokens or limit
    logprobs = sampling.logprobs and turn.plan.answers and not judge
    return model.sampling(replace(sampling, temperature=temperature, max_tokens=limit, regex=regex, logprobs=logprobs))


def _openings(
    turn: Turn, agents: Sequence[int], model: Model, worded: Item, briefing: Briefing, misled: bool = False
) -> Iterator[PendingRequest]:
    """Each member is asked its own prompt, about the turn's item as it is `worded`."""
    prompts = turn.team.prompts(turn.condition)
    for position, prompt in enumerate(prompts):
        messages: dict[object, Messages] = {}  # Those who are asked the same share one object.
        hints = SimulationHints(turn.item, prompt.answers_first, prompt.reader, misled=misled)
        sampling, reader = _sampling(turn, model, pattern_of(turn, position)), prompt.logged_reader
        for agent in agents:
            if agent % len(prompts) == position:
                wording = agent if "agent" in prompt.reads_seat else briefing.persona(agent)
                if wording not in messages:
                    messages[wording] = first_round(prompt, worded, briefing, agent)
                request = Request(turn.id + agent, messages[wording], seed(turn.id, agent), sampling, hints)
                yield PendingRequest(request, agent, reader, briefing.persona(agent))


def _step(turn: Turn, agents: Sequence[int], model: Model, quoter: Quoter, briefing: Briefing) -> list[PendingRequest]:
    """A step is asked as a whole item is. Only a `guided` turn is shown references, and only those of earlier steps."""
    assert turn.protocol and turn.plan.step
    item, protocol = turn.slot.item, turn.protocol
    shown: list[str | None] = []
    passed, misled = None, False
    if turn.plan.role == "guided":
        shown = [best_answer(item.at_step(step)) for step in range(1, turn.plan.step)]
    for earlier in turn.earlier:
        passed = protocol.passed_on(_answers(earlier), earlier.id, item)
        shown.append(None if passed is None else _written_answer(earlier.replies[passed]))
        misled = misled or passed is None or not earlier.replies[passed].grade.correct
    budget = turn.quote_budget(model)
    shown = [text and quoter.answer(text, budget) for text in shown]
    requests = list(_openings(turn, agents, model, step_as_asked(protocol.template, item, shown), briefing, misled))
    for pending in requests:
        pending.variables, pending.passed = json.dumps({"shown": shown}), passed
    return requests


def views_of(turn: Turn) -> Sequence[View | None]:
    """What its protocol shows to each speaker of a turn that follows the members' last round."""
    assert turn.protocol
    earlier = turn.earlier
    written = [_written_answer(earlier[0].replies[agent]) for agent in range(turn.size)]
    read = [_said(*source) for source in _read_by(turn)]
    state = TurnState(turn.plan, turn.size, turn.id, list(map(_answers, earlier)), written, earlier[0].id, read)
    return turn.protocol.views(state, turn.item)


class _LaterTurn:
    """Asks the speakers of a turn that is shown earlier replies."""

    def __init__(self, turn: Turn, model: Model, quoter: Quoter, briefing: Briefing) -> None:
        assert turn.parent and turn.protocol
        self._turn, self._parent, self._protocol = turn, turn.parent, turn.protocol
        self._model, self._briefing = model, briefing
        self._excerpt = cache(quoter.reply)  # A reply is cut once, however many members see it.
        self._budget = turn.quote_budget(model)
        self._read = _read_by(turn)
        self._written = [_written_answer(turn.parent.replies[agent]) for agent in range(turn.size)]

    def requests(self, agents: Sequence[int]) -> Iterator[PendingRequest]:
        turn, protocol, item = self._turn, self._protocol, self._turn.item
        prompts, views = turn.team.prompts(turn.condition), views_of(turn)
        renderer = LaterPrompts(
            protocol.template, item, prompts, protocol.setting.options, turn.plan.role, self._briefing
        )
        is_member, private = not turn.plan.one_speaker, protocol.spec.private
        # A judge's pattern depends on how many replies it is shown.
        listed = len(views[0].agents) if views[0] else 1
        seats = range(len(prompts) if is_member else 1)
        samplings = [_sampling(turn, self._model, pattern_of(turn, seat, listed)) for seat in seats]
        readers = [turn.reader_of(seat) for seat in seats]
        last_view = None
        for agent in agents:
            seat, persona = agent % len(seats), self._briefing.persona(agent) if is_member else None
            if (view := views[agent]) is None:
                yield self._carried_over(agent, samplings[seat], persona)
                continue
            if view is not last_view:
                last_view, shown = view, self._shown(view)
                seen = ";".join(map(str, [*shown.listed, *shown.read]))
                variables = json.dumps(shown.variables) if shown.variables else None
                peers = [] if turn.donor else [self._written[other] for other in view.agents]
                assigned = (shown.variables or {}).get("assigned")
            own = None
            if is_member and (view.own_apart or private):
                own = Quote(OWN, agent, self._excerpt(self._parent, agent, None if private else self._budget, False))
            if turn.plan.role == "member":
                prompt, last = prompts[seat], self._written[agent]
                hints = SimulationHints(item, prompt.answers_first, prompt.reader, last, peers, True, assigned=assigned)
            else:
                hints = SimulationHints(item, False, peers=peers, picking=readers[seat] == "pick", assigned=assigned)
            messages = renderer.messages(agent, shown, own)
            request = Request(turn.id + agent, messages, seed(turn.id, agent), samplings[seat], hints)
            all_seen = f"{seen};{own}".lstrip(";") if own else seen
            yield PendingRequest(request, agent, readers[seat], persona, all_seen, variables, view.agents)

    def _shown(self, view: View) -> Shown:
        source, whose = (self._turn.donor, DONOR) if self._turn.donor else (self._parent, "")
        listed = [
            Quote(whose, agent, self._excerpt(source, agent, self._budget, view.answers_only)) for agent in view.agents
        ]
        chosen = self._read if view.quoted is None else [self._read[position] for position in view.quoted]
        read = [
            Quote(turn_code(turn.plan), agent, self._excerpt(turn, agent, self._budget, False))
            for turn, agent in chosen
        ]
        # By way of JSON, so that the prompt can be rebuilt from the log.
        variables = json.loads(json.dumps(dict(view.variables))) if view.variables else None
        # `seen` cannot say that a turn has `reads` of which this view is shown none.
        if self._read and not read:
            variables = {**(variables or {}), "quoted": []}
        return Shown(listed, read, variables)

    def _carried_over(self, agent: int, sampling: Sampling, persona: str | None) -> PendingRequest:
        """Logs a reply at no cost, so that a turn that is not taken is not missing work.

        A member repeats its last, a judge the team's commonest answer, and a critic or a reviewer says nothing.
        """
        turn, id = self._turn, self._turn.id + agent
        reply, reader = Reply(id, "", "stop", 0, 0, 0, seeded=False), turn.reader_of(agent)
        if turn.plan.answers:
            source = _leader(_answers(self._parent)) if turn.judge else agent
            last, reader = self._parent.replies[source], self._parent.reader_of(source)
            reply = replace(reply, text=last.response, finish_reason=last.finish_reason)
        request, stored = Request(id, (), 0, sampling), turn.stopped.get(agent)
        return PendingRequest(request, agent, reader, persona, carried_over=reply, stored=stored)


def _read_by(turn: Turn) -> list[tuple[Turn, int]]:
    return [(earlier, agent) for earlier in turn.reads for agent in range(earlier.speakers)]


def _answers(turn: Turn) -> list[str | None]:
    return [turn.replies[agent].grade.answer for agent in range(turn.speakers)]


def _written_answer(reply: GradedReply) -> str | None:
    span = reply.grade.value_span
    return reply.response[span[0] : span[1]] if span else reply.grade.answer


def _said(turn: Turn, agent: int) -> Said:
    reply = turn.replies[agent]
    start, end = visible_span(reply.response)
    answered = turn.parent.replies[reply.picked] if turn.parent and reply.picked is not None else reply
    return Said(reply.response[start:end].strip(), answered.grade.answer)


def _leader(answers: Sequence[str | None]) -> int:
    """The first member who gave the commonest answer."""
    votes = Counter(answer for answer in answers if answer is not None)
    return answers.index(votes.most_common(1)[0][0]) if votes else 0

"""From a turn whose parents have replied to the requests of its speakers."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from steinerscale.core import Item
from steinerscale.engines.base import Reply, Request, Sampling, SimulationHints, Tokenizer
from steinerscale.grading import answer_pattern, best_answer, opening_span, visible_span
from steinerscale.grading.judge_pick import pick_pattern
from steinerscale.logs.schema import seed
from steinerscale.models import Model
from steinerscale.protocols.base import Said, TurnState, View
from steinerscale.protocols.briefing import Briefing
from steinerscale.protocols.messages import LaterPrompts, Messages, Shown, first_round, step_as_asked
from steinerscale.protocols.quoting import DONOR, OWN, Excerpt, Quote, cut_quote, excerpt, turn_code
from steinerscale.running.turns import GradedReply, StoredRow, Turn, enforced_pattern, settling_line

_WRITTEN_VERDICT = "([\\s\\S]*\n)?FINAL: <answer>"


@dataclass(slots=True)
class PendingRequest:
    """A request, with what its row must record."""

    request: Request
    agent: int
    reader: str
    persona: str | None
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

    def reply(self, turn: Turn, agent: int, token_limit: int | None, answer_only: bool) -> Excerpt:
        """A speaker's reply in a finished turn, within a limit or else whole."""
        reply, prompt = turn.replies[agent], turn.prompt_of(agent)
        answer = reply.grade.span if reply.picked is None else None
        is_member = turn.plan.role == "member"
        # An answer that the harness computed is nowhere in the text.
        result = reply.grade.answer if is_member and prompt.reader != "marked" else None
        if answer_only:
            shown = answer or (0, 0)
        elif is_member and prompt.answers_first and settling_line(turn.item, reply.response):
            shown = opening_span(reply.response)
        else:
            shown = visible_span(reply.response)
        if token_limit is None:
            return excerpt(reply.response, [shown], result=result)
        return cut_quote(reply.response, shown, answer, token_limit, self._token_ends, result)

    def answer(self, text: str, token_limit: int) -> str:
        """The answer to a step, within a limit."""
        return text[: self._token_ends(text)[:token_limit][-1]]


def requests_for(
    turn: Turn, agents: Sequence[int], model: Model, quoter: Quoter, briefing: Briefing | None = None
) -> list[PendingRequest]:
    """The requests of some of a turn's agents, for all of which `model` speaks. `briefing` replaces the team's own."""
    if not agents:
        return []
    briefing = briefing or turn.condition.briefing.for_team(turn.slot.item, turn.slot.id, turn.repeat)
    asker = _Asker(turn, model, quoter, briefing.seated(turn.team.setting, turn.size))
    if turn.plan.step:
        return asker.step(agents)
    if turn.parent:
        return list(asker.after_replies(agents))
    return list(asker.opening(agents, turn.item))


class _Asker:
    """Words one turn's requests to one model. A speaker's *seat* is the member of the team that it stands for."""

    def __init__(self, turn: Turn, model: Model, quoter: Quoter, briefing: Briefing) -> None:
        self._turn, self._model, self._quoter, self._briefing = turn, model, quoter, briefing
        self._prompts = turn.team.prompts(turn.condition)
        self._views = views_of(turn) if turn.parent and not turn.plan.step else [None]
        listed = len(self._views[0].agents) if self._views[0] else 1
        seats = range(min(len(self._prompts), turn.speakers))
        self._seats = [(_sampling(turn, model, pattern_of(turn, seat, listed)), turn.reader_of(seat)) for seat in seats]

    def opening(self, agents: Sequence[int], worded: Item, misled: bool = False) -> Iterator[PendingRequest]:
        """Round 1: each member is asked its own prompt, about the turn's item as it is `worded`."""
        for seat, prompt in enumerate(self._prompts):
            hints = SimulationHints(self._turn.item, prompt.answers_first, prompt.reader, misled=misled)
            messages: dict[object, Messages] = {}  # Those who are asked the same share one object.
            for agent in agents:
                if agent % len(self._prompts) == seat:
                    wording = agent if "agent" in prompt.reads_seat else self._briefing.persona(agent)
                    if wording not in messages:
                        messages[wording] = first_round(prompt, worded, self._briefing, agent)
                    yield self._request(agent, messages[wording], hints)

    def step(self, agents: Sequence[int]) -> list[PendingRequest]:
        """A step is asked as a whole item is. Only a `guided` turn is shown references, those of the earlier steps."""
        turn, item = self._turn, self._turn.slot.item
        assert turn.protocol and turn.plan.step
        shown: list[str | None] = []
        passed, misled = None, False
        if turn.plan.role == "guided":
            shown = [best_answer(item.at_step(step)) for step in range(1, turn.plan.step)]
        for earlier in turn.earlier:
            passed = turn.protocol.passed_on(earlier.answers(), earlier.id, item)
            shown.append(None if passed is None else _written_answer(earlier.replies[passed]))
            misled = misled or passed is None or not earlier.replies[passed].grade.correct
        token_limit = turn.quote_limit(self._model)
        shown = [text and self._quoter.answer(text, token_limit) for text in shown]
        requests = list(self.opening(agents, step_as_asked(turn.protocol.template, item, shown), misled))
        for pending in requests:
            pending.variables, pending.passed = json.dumps({"shown": shown}), passed
        return requests

    def after_replies(self, agents: Sequence[int]) -> Iterator[PendingRequest]:
        """Any other turn: each speaker is shown the earlier replies that its protocol's `View` names."""
        turn, parent, protocol = self._turn, self._turn.parent, self._turn.protocol
        assert parent and protocol
        renderer = LaterPrompts(
            protocol.template, turn.item, self._prompts, protocol.setting.options, turn.plan.role, self._briefing
        )
        self._excerpt = cache(self._quoter.reply)  # A reply is cut once, however many members see it.
        token_limit, private = turn.quote_limit(self._model), protocol.spec.private
        written = [_written_answer(parent.replies[agent]) for agent in range(turn.size)]
        # Speakers who share one view, as all in a debate do, share its quotes.
        for _, (first, *others) in groupby(agents, lambda agent: id(self._views[agent])):
            view = self._views[first]
            if view is None:
                yield from map(self._carried_over, [first, *others])
                continue
            shown = self._shown(view, turn.donor or parent, token_limit)
            seen = ";".join(map(str, [*shown.listed, *shown.read]))
            variables = json.dumps(shown.variables) if shown.variables else None
            peers = [] if turn.donor else [written[other] for other in view.agents]
            for agent in (first, *others):
                own = None
                if not turn.plan.one_speaker and (view.own_apart or private):
                    own = Quote(OWN, agent, self._excerpt(parent, agent, None if private else token_limit, False))
                hints = self._later_hints(agent, shown, written[agent], peers)
                pending = self._request(agent, renderer.messages(agent, shown, own), hints)
                pending.seen = f"{seen};{own}".lstrip(";") if own else seen
                pending.variables, pending.order = variables, view.agents
                yield pending

    def _shown(self, view: View, source: Turn, token_limit: int) -> Shown:
        """A view's quotes: those that it lists of the `source`, and those of the turns that the protocol `reads`."""
        whose = DONOR if source is self._turn.donor else ""
        listed = [
            Quote(whose, agent, self._excerpt(source, agent, token_limit, view.answers_only)) for agent in view.agents
        ]
        readable = _readable(self._turn)
        chosen = readable if view.quoted is None else [readable[position] for position in view.quoted]
        read = [
            Quote(turn_code(turn.plan), agent, self._excerpt(turn, agent, token_limit, False)) for turn, agent in chosen
        ]
        # By way of JSON, so that the prompt can be rebuilt from the log.
        variables = json.loads(json.dumps(dict(view.variables))) if view.variables else None
        # `seen` cannot say that a turn has `reads` of which this view is shown none.
        if readable and not read:
            variables = {**(variables or {}), "quoted": []}
        return Shown(listed, read, variables)

    def _later_hints(self, agent: int, shown: Shown, own: str | None, peers: Sequence[str | None]) -> SimulationHints:
        turn, assigned = self._turn, shown.variables.get("assigned") if shown.variables else None
        if turn.plan.role != "member":
            picking = turn.reader_of(agent) == "pick"
            return SimulationHints(turn.item, answer_first=False, peers=peers, picking=picking, assigned=assigned)
        prompt = turn.prompt_of(agent)
        return SimulationHints(turn.item, prompt.answers_first, prompt.reader, own, peers, True, assigned=assigned)

    def _carried_over(self, agent: int) -> PendingRequest:
        """Logs a reply at no cost, so that a turn that is not taken is not missing work.

        A member repeats its last, a judge the team's commonest answer, and a critic or a reviewer says nothing.
        """
        turn, pending = self._turn, self._request(agent, (), None)
        reply = Reply(pending.request.id, "", "stop", 0, 0, 0, seeded=False)
        if turn.parent and turn.plan.answers:
            source = _first_with_commonest(turn.parent.answers()) if turn.judge else agent
            last = turn.parent.replies[source]
            reply.text, reply.finish_reason = last.response, last.finish_reason
            pending.reader = turn.parent.reader_of(source)
        pending.carried_over, pending.stored = reply, turn.stopped.get(agent)
        return pending

    def _request(self, agent: int, messages: Messages, hints: SimulationHints | None) -> PendingRequest:
        turn = self._turn
        sampling, reader = self._seats[agent % len(self._seats)]
        persona = None if turn.plan.one_speaker else self._briefing.persona(agent)
        request = Request(turn.id + agent, messages, seed(turn.id, agent), sampling, hints)
        return PendingRequest(request, agent, reader, persona)


def views_of(turn: Turn) -> Sequence[View | None]:
    """What its protocol shows to each speaker of a turn that follows the members' last round."""
    assert turn.protocol
    earlier = turn.earlier
    written = [_written_answer(earlier[0].replies[agent]) for agent in range(turn.size)]
    read = [_said(*source) for source in _readable(turn)]
    state = TurnState(turn.plan, turn.size, turn.id, list(map(Turn.answers, earlier)), written, earlier[0].id, read)
    return turn.protocol.views(state, turn.item)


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


def _readable(turn: Turn) -> list[tuple[Turn, int]]:
    """Each speaker of the turns that this one `reads`."""
    return [(earlier, agent) for earlier in turn.reads for agent in range(earlier.speakers)]


def _written_answer(reply: GradedReply) -> str | None:
    span = reply.grade.value_span
    return reply.response[span[0] : span[1]] if span else reply.grade.answer


def _said(turn: Turn, agent: int) -> Said:
    reply = turn.replies[agent]
    start, end = visible_span(reply.response)
    answered = turn.parent.replies[reply.picked] if turn.parent and reply.picked is not None else reply
    return Said(reply.response[start:end].strip(), answered.grade.answer)


def _first_with_commonest(answers: Sequence[str | None]) -> int:
    votes = Counter(answer for answer in answers if answer is not None)
    return answers.index(votes.most_common(1)[0][0]) if votes else 0

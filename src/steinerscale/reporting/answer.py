"""The rows of the table `answer` in words: one compact table, the three most telling claims, and a list of them all.

Nothing here judges. A verdict, and every number beside it, is a row of `answer` or of `ways`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import pandas as pd

from steinerscale.analysis.claims import NOT_MEASURED
from steinerscale.analysis.costs import FREE_VERIFIER
from steinerscale.analysis.number_format import Unit, counted, format_cost, format_estimate, interval, number, plain
from steinerscale.analysis.pipeline import AnalyzedLog
from steinerscale.analysis.scopes import Scope
from steinerscale.reporting.names import ShortNames
from steinerscale.stats import Estimate

_Claim = Any
"""A row of `answer`, with its `estimate`, and with a `_Way` or None as its `way` and as its `baseline`."""

_MOST_SENTENCES = 3
_MOST_NAMED = 4
_RULES = {"disjunctive": "vote", "compensatory": "average"}
_VERBS = {
    "better": "beats",
    "not_shown": "is not shown to beat",
    "worse": "loses to",
    NOT_MEASURED: "is not measured against",
}


class _Way(NamedTuple):
    """A way that a claim names, from its rows in `ways`."""

    method: str
    """Such as "debate" or "a vote by confidence"."""
    name: str
    """Such as "5 × small, debate, round 3"."""
    condition: str
    n: int
    items: int
    values: dict[str, float]

    def share(self, metric: str) -> str:
        return plain(self.values[metric], "share") if metric in self.values else ""

    def named_with_condition(self) -> "_Way":
        return self._replace(name=f"{self.name} under {self.condition}")


class _Team(NamedTuple):
    """One line of the opening table, with the claims behind it."""

    scope: Scope
    name: str
    who: str
    """What tells it from the other lines in a sentence. It is empty if there is no other."""
    claims: list[_Claim]

    def asked(self, question: str) -> _Claim:
        return next(claim for claim in self.claims if claim.question == question)

    def protocols(self, *against: str) -> list[_Claim]:
        return [claim for claim in self.claims if claim.question == "protocol" and claim.against in against]

    @property
    def candidates(self) -> list[_Claim]:
        """Each protocol and size against the plain rule at the same cost."""
        return self.protocols("equal_cost", "same_replies")

    @property
    def winner(self) -> _Claim | None:
        """Of the protocols that beat the plain rule at their cost, the one that scores most."""
        wins = [claim for claim in self.candidates if claim.verdict == "better"]
        return max(wins, key=lambda claim: (not _before_its_cost(claim), self.rank(claim)), default=None)

    def has_all_items(self, claim: _Claim) -> bool:
        """Whether a claim's way is over as many items as the team's round 1."""
        largest = self.asked("helps").way
        return largest is None or claim.way.items >= largest.items

    def rank(self, claim: _Claim) -> tuple[bool, float]:
        """A way ranks by its score, but after all others if it lacks items, since those may be the hard ones."""
        return self.has_all_items(claim), claim.way.values.get(self.scope.score, 0)

    def over_control(self, claim: _Claim) -> _Claim | None:
        """A protocol's smallest margin over its controls."""
        return _lowest(other for other in self.protocols("control") if other.way.name == claim.way.name)

    def says(self, sentence: str) -> str:
        return f"With {self.who}, {sentence}" if self.who else sentence[0].upper() + sentence[1:]


class _TeamClaim(NamedTuple):
    team: _Team
    claim: _Claim


class Answer:
    """The answer for each team under its task's featured condition, and every claim under every condition."""

    def __init__(self, tables: AnalyzedLog, short: ShortNames) -> None:
        self._scopes, self._short = tables.scopes, short
        self._claims = _read_claims(tables, short) if "answer" in tables else []
        self._both_origins = len({claim.simulated for claim in self._claims}) > 1
        self._teams = [team for scope in tables.scopes for team in self._teams_of(scope)]

    def table(self) -> list[dict[str, str]]:
        """A line for each team, by heading."""
        if len(self._scopes) == 1:
            return list(map(_line, self._teams))
        return [{"Task": self._short.task(team.scope)} | _line(team) for team in self._teams]

    def sentences(self) -> list[str]:
        if not (teams := self._teams):
            return []
        said = [_helps(teams), _harm(teams), _best_protocol(teams), _turns_down(teams), self._budget(), _cap(teams)]
        return list(filter(None, said))[:_MOST_SENTENCES]

    def notes(self) -> Iterator[str]:
        """What the table is about, and how to read it."""
        teams = self._teams
        for scope in dict.fromkeys(team.scope for team in teams):
            fewest, most = scope.rows("cells", team=scope.teams)["items"].agg(["min", "max"])
            items = counted(most, "item") if fewest == most else f"{fewest:,} to {counted(most, 'item')}"
            note = f"{scope.name}: {items}; {self._short(scope.condition)}"
            if scope.type.name == "disjunctive":
                if scope.partial_credit:
                    note += "; scores are mean credits"
            elif scope.type.words.axis != "Score":
                note += f"; scores are {scope.type.words.axis.lower()}"
            if scope.type.potential != "pass":
                note += f", and pass@N is the score {scope.type.words.potential}"
            yield f"{note}."
        if any(team.asked("helps").team in team.scope.mixes for team in teams):
            yield "For a mix, one agent is its best member."
        if any(team.asked("size").verdict == "suffices" for team in teams):
            yield "A size is enough if it is shown to be within 1 point, or 1% of the error, of the team."
        if any(team.winner or team.protocols("round_1") for team in teams):
            yield "A protocol's points are over the plain rule at equal cost, and its losses are from its own round 1."
        if teams:
            yield "These intervals are widened, so that all of a task's verdicts hold together."

    def every_claim(self) -> list[dict[str, str]]:
        """A line for each, by heading."""
        lines = list(map(self._in_full, self._claims))
        shared = [key for key in ("Task", "Team", "Condition") if len({line[key] for line in lines}) == 1]
        return [{key: text for key, text in line.items() if key not in shared} for line in lines]

    def _teams_of(self, scope: Scope) -> Iterator[_Team]:
        place = scope.task, scope.condition, scope.simulated
        claims = [claim for claim in self._claims if (claim.task, claim.condition, claim.simulated) == place]
        for label in scope.teams:
            own = [claim for claim in claims if claim.team == label]
            if any(claim.question == "helps" for claim in own):
                name = self._team_name(own[0])
                who = [name] if len(scope.teams) > 1 or self._both_origins else []
                if len(self._scopes) > 1:
                    who.append(self._short.task(scope))
                yield _Team(scope, name, " on ".join(who), own)

    def _team_name(self, claim: _Claim) -> str:
        name = self._short(claim.team)
        return f"{name} (simulated)" if claim.simulated and self._both_origins else name

    def _in_full(self, claim: _Claim) -> dict[str, str]:
        unit: Unit = "change" if claim.metric == "mae" else "points"
        value = f"{claim.metric} {format_estimate(claim.estimate, unit if claim.baseline else 'share')}"
        budget = "" if claim.budget is None else f" of {_cost(claim.budget, claim.unit)}"
        return {
            "Task": claim.task,
            "Team": self._team_name(claim),
            "Condition": self._short(claim.condition),
            "Question": claim.question + budget,
            "Way": claim.way.name if claim.way else "",
            "Against": claim.baseline.name if claim.baseline else "",
            "Verdict": claim.verdict.replace("_", " "),
            "Value": "" if claim.value is None else value,
            "Cost": _cost(claim.cost, claim.unit),
            "Its cost": _cost(claim.baseline_cost, claim.unit),
            "Note": claim.note or "",
        }

    def _budget(self) -> str | None:
        """The clearest win of a mix over its members, or of one choice over the plain votes that a budget allows."""
        wins = [claim for claim in self._claims if claim.question == "budget" and claim.verdict == "better"]
        # A protocol's win is told once, with its control beside it.
        if not (wins := [claim for claim in wins if claim.protocol is None]):
            return None
        claim = max(wins, key=lambda claim: (claim.low, claim.budget or 0))
        terms = "At equal cost" if claim.budget is None else f"For up to {_cost(claim.budget, claim.unit)} per item"
        if len(self._scopes) > 1:
            terms += f" on {claim.task}"
        rival = f"the best plain vote that it is set against, {claim.baseline.name}"
        return f"{terms}, {_worded(claim, claim.way.name, rival)}."


def records(frame: pd.DataFrame) -> list[Any]:
    """A table's rows, with its columns as attributes and None in each empty cell."""
    rows = frame.astype(object).where(frame.notna(), None).to_numpy()
    return [SimpleNamespace(**dict(zip(frame.columns, row, strict=True))) for row in rows]


def _read_claims(tables: AnalyzedLog, short: ShortNames) -> list[_Claim]:
    claims = records(tables["answer"])
    rows_of_way = defaultdict(list)
    if named := {claim.way for claim in claims}.union(claim.baseline for claim in claims) - {None}:
        for row in records(tables["ways"][tables["ways"]["way"].isin(named)]):
            rows_of_way[row.way].append(row)
    ways = {}
    for way_id, rows in rows_of_way.items():
        first = rows[0]  # That of its score.
        name = f"{first.n} × {short(first.team)}"
        if first.protocol or first.selector:
            name += f", {short.way(first.protocol, first.round, first.selector, first.verifier)}"
        method = short.way(first.protocol, None, first.selector, first.verifier)
        values = {row.metric: row.value for row in rows if row.value is not None}
        ways[way_id] = _Way(method, name, short(first.condition), first.n, first.items, values)
    conditions = Counter(task for task, _ in {(claim.task, claim.condition) for claim in claims})
    for claim in claims:
        claim.way, claim.baseline = ways.get(claim.way), ways.get(claim.baseline)
        # A budget is the one question that is asked across conditions, and the prompt may be what wins it.
        if claim.question == "budget" and conditions[claim.task] > 1:
            if claim.way:
                claim.way = claim.way.named_with_condition()
            if claim.baseline:
                claim.baseline = claim.baseline.named_with_condition()
        value, low, high = (math.nan if end is None else end for end in (claim.value, claim.low, claim.high))
        claim.estimate = Estimate(value, low, high)
    return claims


def _line(team: _Team) -> dict[str, str]:
    scope, helps, size, cap = team.scope, team.asked("helps"), team.asked("size"), team.asked("cap")
    potential = helps.way.share(scope.type.potential) if helps.way and helps.n > 1 else ""
    if helps.baseline:
        alone, reached = helps.baseline.share(scope.score), f"{helps.way.share(scope.score)} (N={helps.n})"
        gain = f"{number(helps.value, 'points')} {interval(helps.estimate, 'points')}".strip()
    else:
        accuracy = scope.rows("summary", team=helps.team, metric="accuracy")
        alone = plain(accuracy["value"].iloc[0], "share") if len(accuracy) else ""
        reached, gain = "", "not measured"
        if potential:
            potential += f" (N={helps.n})"
    enough = {"suffices": str(size.n), "rising": f"over {size.n}"}
    causes = {
        "members": "what no member has",
        "combining": f"lost in {scope.type.words.combining}",
        "both": f"members and {scope.type.words.combining}",
        "bias": "the model's bias",
    }
    return {
        "Team": team.name,
        "One agent": alone,
        "The team": reached,
        "Its cost per item": _cost(helps.cost, helps.unit),
        "Gain": gain,
        "pass@N": potential,
        "N enough": enough.get(size.verdict, size.verdict.replace("_", " ")),
        "Best protocol": _protocols_in_brief(team),
        "Round-1 cap": causes.get(cap.verdict, cap.verdict.replace("_", " ")),
    }


def _protocols_in_brief(team: _Team) -> str:
    verdicts = Counter(claim.verdict for claim in team.candidates)
    if winner := team.winner:
        text = f"{winner.way.method}, N={winner.n}: {number(winner.value, 'points')}"
        if _before_its_cost(winner):
            text += " before its cost"
        if control := team.over_control(winner):
            text += f" ({number(control.value, 'points')} over {control.baseline.method})"
    elif not verdicts:
        text = "none run"
    elif verdicts.keys() == {"worse"}:
        text = _plain_rule(team)
    elif verdicts.keys() == {NOT_MEASURED}:
        text = "not measured"
    else:
        text = f"none shown, {verdicts[NOT_MEASURED]} not measured" if verdicts[NOT_MEASURED] else "none shown"
    if harm := _lowest(team.protocols("round_1")):
        text += f"; {harm.way.method} loses {number(-harm.value, 'gap')}"
    return text


def _worded(claim: _Claim, subject: str, rival: str) -> str:
    """The one wording of a verdict, such as "a vote of 4 beats one agent: 75.0% against 37.5%, or +37.5 points"."""
    verdict = f"{subject} {_VERBS[claim.verdict]} {rival}"
    if claim.verdict == NOT_MEASURED:
        return f"{verdict}: {claim.note}"
    ours, theirs = claim.way.share(claim.metric), claim.baseline.share(claim.metric)
    return f"{verdict}: {ours} against {theirs}, or {format_estimate(claim.estimate, 'points')}"


def _helps(teams: Sequence[_Team]) -> str:
    if len(teams) == 1:
        claim, rule = teams[0].asked("helps"), _RULES.get(teams[0].scope.type.name, "team")
        subject = f"An {rule} of {claim.n}" if rule == "average" else f"A {rule} of {claim.n}"
        return _worded(claim, "A team" if claim.verdict == NOT_MEASURED else subject, "one agent") + "."
    parts = []
    for verdict, verb in _VERBS.items():
        own = [team.who for team in teams if team.asked("helps").verdict == verdict]
        joint, each_or_any = (" or ", "any") if verb.startswith("is not") else (" and ", "each")
        if len(own) == len(teams):
            parts.append(f"{verb} one agent in {each_or_any} of the {len(teams)} cases")
        elif own and len(teams) <= _MOST_NAMED:
            parts.append(f"{verb} one agent with {joint.join(own)}")
        elif own:
            parts.append(f"{verb} one agent in {len(own)} of {len(teams)} cases")
    sentence = f"A team {', and '.join(parts)}"
    claims = [team.asked("helps") for team in teams]
    reasons = {claim.note for claim in claims if claim.verdict == NOT_MEASURED}
    return f"{sentence} ({reasons.pop()})." if len(reasons) == 1 else f"{sentence}."


def _harm(teams: Sequence[_Team]) -> str | None:
    """The protocol that loses most of what its team had in round 1."""
    if not (losses := [_TeamClaim(team, claim) for team in teams for claim in team.protocols("round_1")]):
        return None
    team, claim = min(losses, key=lambda loss: loss.claim.value)
    return team.says(_worded(claim, _in_a_team(claim), "its own round 1") + ".")


def _turns_down(teams: Sequence[_Team]) -> str | None:
    """The verifier that is most misled by more replies to choose from."""
    if not (falls := [_TeamClaim(team, claim) for team in teams for claim in team.protocols("peak")]):
        return None
    team, claim = min(falls, key=lambda fall: fall.claim.value)
    peak, last = (f"{way.share(claim.metric)} at N={way.n}" for way in (claim.baseline, claim.way))
    fall = format_estimate(claim.estimate, "points")
    return team.says(f"{claim.way.method} turns down as N grows, from {peak} to {last}: {fall}.")


def _best_protocol(teams: Sequence[_Team]) -> str | None:
    """The clearest win at equal cost or, without one, the protocol that scores most among those not measured."""
    if wins := [_TeamClaim(team, team.winner) for team in teams if team.winner]:
        return _win(*max(wins, key=lambda win: win.claim.low))
    if not (tried := [(team, claim) for team in teams for claim in team.candidates]):
        return None
    if not (unmeasured := [_TeamClaim(team, claim) for team, claim in tried if claim.verdict == NOT_MEASURED]):
        rules = {_plain_rule(team) for team, _ in tried}
        rival = f"a {rules.pop() if len(rules) == 1 else 'round-1 team'} of equal cost"
        all_lose = all(claim.verdict == "worse" for _, claim in tried)
        return f"Every protocol loses to {rival}." if all_lose else f"No protocol is shown to beat {rival}."
    team, claim = max(unmeasured, key=lambda found: found.team.rank(found.claim))
    subject, reason = _in_a_team(claim), claim.note
    if team.has_all_items(claim):
        subject += f" scores {claim.way.share(team.scope.score)}, but"
    if (replies := math.ceil(claim.voters or 0)) > 1:
        reason = f"that takes {replies:,} round-1 replies to each item (samples: {replies})"
    return team.says(f"{subject} {_VERBS[NOT_MEASURED]} a {_plain_rule(team)} of equal cost: {reason}.")


def _win(team: _Team, claim: _Claim) -> str:
    terms = "of equal cost" if claim.against == "equal_cost" else "of the same replies"
    if _before_its_cost(claim):
        terms += ", before the verifier's cost"
    elif FREE_VERIFIER in (claim.note or ""):
        terms += ", if the verifier counts as free"
    sentence = _worded(claim, _in_a_team(claim), f"a {_plain_rule(team)} {terms}")
    if control := team.over_control(claim):
        sentence += ". " + _worded(control, "It" if control.verdict == "better" else "But it", control.baseline.method)
    return team.says(f"{sentence}.")


def _cap(teams: Sequence[_Team]) -> str | None:
    """Only where every team has the same cause. Otherwise the table says it better."""
    if len({(team.asked("cap").verdict, team.scope.type.name) for team in teams}) > 1:
        return None
    claim, combining = teams[0].asked("cap"), teams[0].scope.type.words.combining
    cause = {
        "members": f"most of what is missed is missed by every member, so no way of {combining} can win it",
        "combining": f"most of what is missed is there among the members, and is lost in {combining}",
        "both": f"some of what is missed is missed by every member, and some is lost in {combining}",
        "bias": "most of the team's error is the model's bias on each item, which averaging cannot remove",
        "noise": "most of the team's error is still noise, which more members would reduce",
    }.get(claim.verdict)
    if cause is None:
        return None
    if len(teams) == 1 and claim.metric == "team_bias_share":
        cause += f" (the bias is {format_estimate(claim.estimate, 'share')} of its squared error)"
    return f"In round 1, {cause}."


def _lowest(claims: Iterable[_Claim]) -> _Claim | None:
    return min((claim for claim in claims if claim.value is not None), key=lambda claim: claim.value, default=None)


def _before_its_cost(claim: _Claim) -> bool:
    """Whether it is about a verifier for which the log has no vote of equal cost."""
    return claim.verifier is not None and claim.against == "same_replies"


def _in_a_team(claim: _Claim) -> str:
    return f"{claim.way.method} in a team of {claim.n}"


def _plain_rule(team: _Team) -> str:
    rule = _RULES.get(team.scope.type.name)
    return f"plain {rule}" if rule else "round-1 team"


def _cost(value: float | None, unit: str | None) -> str:
    if value is None or unit is None:
        return ""
    return f"{format_cost(value, unit)} in money" if unit == "money" else format_cost(value, unit)

"""A plan as the terminal shows it."""

from collections.abc import Iterable, Iterator, Sequence

from steinerscale.engines.base import ENGINES
from steinerscale.running.plan.plan import ModelPlan, Plan
from steinerscale.running.plan.scores import ScorePlan
from steinerscale.terminal import aligned, duration

_REPLY_SOURCES = {"given": "", "measured": " (log)", "limit": " (max)"}


def plan_text(plan: Plan) -> Iterator[str]:
    planned = sum(part.planned.total() for part in plan.models)
    missing = sum(part.missing.total() for part in plan.models)
    marked = " (simulated)" if plan.study.engine.simulated else ""
    yield f"Generations{marked}"
    yield from aligned(_generations(plan), 2)
    yield ""
    yield "Tokens of the work to do (estimates)"
    yield from aligned(_tokens(plan.models), 1)
    yield ""
    if plan.scores:
        yield "Scores to do, at most (a reply or an answer that recurs is scored once)"
        yield from aligned(_scores(plan.scores), 1)
        yield ""
    yield "Fit, disk and time"
    on_gpus = any(ENGINES[plan.study.engine.for_model(model).name].loads_weights for model in plan.study.model_entries)
    yield from aligned(_costs(plan.models, "GPU time" if on_gpus else "time"), 1)
    yield ""
    yield f"{plan.study.name}: {planned:,} generations{marked}, {planned - missing:,} in the log, {missing:,} to do."
    busy = [part for part in plan.models if part.missing.total()]
    yield from _price(busy, plan.scores)
    yield from _savings(busy, plan.study.replies)
    if any(part.reply_source == "limit" for part in busy):
        yield "(max): upper bounds, as if every reply reached max_tokens. --reply-tokens sets a length."
    if any(part.rate is None for part in busy):
        yield "For the time, give --rate, or first run a few items into this log: --set limit=20."
    if any(part.rough for part in plan.models):
        yield "~: four characters are counted as a token."
    yield from plan.notes
    if plan.unchecked:
        yield ""
        yield "Could not check:"
        yield from (f"- {line}" for line in plan.unchecked)


def _scores(parts: Sequence[ScorePlan]) -> list[list[str]]:
    rows = [["scorer", "scores", "prompt tokens", "reply tokens"]]
    for part in parts:
        tokens = [f"~{_short(part.prompt_tokens)}", _short(part.reply_tokens)] if part.is_model else ["", ""]
        rows.append([part.title, f"{part.cases:,}", *tokens])
    return rows


def _price(parts: Sequence[ModelPlan], scores: Sequence[ScorePlan]) -> Iterator[str]:
    by_payee = {part.label: part.money for part in parts}
    for part in scores:
        if part.cases and part.is_model:
            by_payee[part.title] = None if part.money is None else (part.money, part.money)
    priced = list(filter(None, by_payee.values()))
    if not priced:
        return
    total = _span(map(sum, zip(*priced, strict=True)))
    line = f"Price of the work to do: about {total}"
    if len(by_payee) > 1:
        by_model = (f"{name} {_span(money) if money else 'has no price'}" for name, money in by_payee.items())
        line += f" ({'; '.join(by_model)})"
    if flex := [part.label for part in parts if part.money and part.flex]:
        line += f", with {' and '.join(flex)} at half price under `service_tier: flex`"
    if " to " in total:
        line += ". The lower figures need every shared prefix to be cached"
    yield f"{line}."


def _span(ends: Iterable[float]) -> str:
    """`1.20 to 3.40`, or one sum of money if both ends read the same."""
    return " to ".join(dict.fromkeys(f"{money:,.2f}" if money >= 1 else f"{money:.2g}" for money in ends))


def _savings(parts: Sequence[ModelPlan], replies: str) -> Iterator[str]:
    whole, needed = sum(part.whole_tokens for part in parts), sum(part.needed_tokens for part in parts)
    if needed < 0.99 * whole:
        yield (
            f"`replies: needed` {'saves' if replies == 'needed' else 'would save'} {1 - needed / whole:.0%} of the "
            f"reply tokens ({_short(needed)} instead of {_short(whole)}) with the same answers, "
            "if the models do answer first."
        )
    elif parts and replies == "needed":
        yield "`replies: needed` saves nothing here: it needs a local engine, and answer-first replies that go unread."


def _generations(plan: Plan) -> list[list[str]]:
    rows = [["model", "task", "items", "planned", "in the log", "to do"]]
    for part in plan.models:
        for task, items in plan.items.items():
            planned, missing = part.planned[task], part.missing[task]
            rows.append([part.label, task, *(f"{count:,}" for count in (items, planned, planned - missing, missing))])
    return rows


def _tokens(parts: Sequence[ModelPlan]) -> list[list[str]]:
    def totals(parts: Sequence[ModelPlan]) -> list[str]:
        mark = "~" if any(part.rough for part in parts) else ""
        names = ("prompt_tokens", "computed_tokens", "reply_tokens")
        return [mark + _short(sum(getattr(part, name) for part in parts)) for name in names]

    rows = [["model", "prompts", "with prefix reuse", "replies", "per whole reply"]]
    rows += [
        [part.label, *totals([part]), f"{part.reply_length:,}{_REPLY_SOURCES[part.reply_source]}"] for part in parts
    ]
    if len(parts) > 1:
        rows.append(["all", *totals(parts), ""])
    return rows


def _costs(parts: Sequence[ModelPlan], time_heading: str) -> list[list[str]]:
    def totals(parts: Sequence[ModelPlan]) -> list[str]:
        seconds = [part.gpu_seconds for part in parts]
        time = "?" if None in seconds else duration(sum(filter(None, seconds)))
        return [_short(sum(part.disk_bytes for part in parts), ("B", "kB", "MB", "GB", "TB")), time]

    rows = [["model", "longest prompt + reply", "context", "generations/s", "disk", time_heading]]
    for part in parts:
        context = f"{part.context:,}" if part.context else "?"
        longest = f"~{part.longest:,}" if part.rough else f"{part.longest:,}"
        if part.context and part.longest > part.context:
            longest += " TOO LONG"
        rate = "?"
        if part.rate is not None:
            rate = f"{part.rate:,.0f}" if part.rate >= 10 else f"{part.rate:.2g}"
        rows.append([part.label, longest, context, rate, *totals([part])])
    if len(parts) > 1:
        rows.append(["all", "", "", "", *totals(parts)])
    return rows


def _short(value: float, units: Sequence[str] = ("", "k", "M", "bn", "tn")) -> str:
    """Three digits and a unit, as in `1.34 M`."""
    power = next((power for power in range(len(units)) if value < 999.5 * 1000**power), len(units) - 1)
    return f"{value / 1000**power:.3g} {units[power]}".strip()

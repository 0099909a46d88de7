"""The `steinerscale` command: each subcommand parses its options, calls a verb of the API, and prints the result.

A subcommand's parameters are named as the verb's keywords are, so `_given(locals())` passes them all on.
"""

import atexit
import gc
import io
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import steinerscale
from steinerscale import api
from steinerscale.errors import SteinerscaleError
from steinerscale.terminal import note, say

app = typer.Typer(
    help="Will more LLM agents help on this task, and why not?",
    epilog="Example: steinerscale run configs/quickstart.yaml && steinerscale analyze logs",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(usage: str, help: str, **settings: Any) -> Any:
    """`usage` is the option as the help shows it: `--all`, `--seed N`, or `--task NAME...` if it may be repeated."""
    name, _, value = usage.removesuffix("...").partition(" ")
    if usage.endswith("..."):
        help += " May be repeated."
    return typer.Option(name, metavar=value or None, help=help, **settings)


def _given(options: dict[str, Any], **parsed: Any) -> dict[str, Any]:
    """The options that have a value, with the `parsed` ones in place of their text."""
    return {name: value for name, value in (options | parsed).items() if value is not None}


def _clip(text: str) -> float:
    try:
        return math.inf if str(text).lower() == "none" else float(text)
    except ValueError:
        raise SteinerscaleError(f"--clip {text} must be a number of orders of magnitude, or 'none'.") from None


Text = str | None
Texts = list[str] | None
Whole = int | None
Wholes = list[int] | None

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The study file.")]
Logs = Annotated[Path, typer.Argument(metavar="LOGS", help="The log's folder.")]
LogOut = Annotated[Path, _option("--out FOLDER", "The log's folder.")]
ResultsOut = Annotated[Path, _option("--out FOLDER", "Where the results go.")]
Overrides = Annotated[Texts, _option("--set KEY=VALUE...", "Override a key of the study file.")]
Shard = Annotated[str, _option("--shard I/K", "Do part I of K, counting from 0.")]
Plugins = Annotated[Texts, _option("--plugin FILE...", "Load this plugin, a .py file or a module.")]
Tasks = Annotated[Texts, _option("--task NAME...", "Only this task.")]
Teams = Annotated[Texts, _option("--team NAME...", "Only this model or mix.")]
Conditions = Annotated[Texts, _option("--condition NAME...", "Only this condition.")]
Subset = Annotated[Text, _option("--subset NAME", "Only the items of a named subset, such as label_clean.")]
AllCells = Annotated[bool, _option("--all", "Include the cells that a later run has replaced.")]
Strict = Annotated[bool, _option("--strict", "Count answers read from unmarked conclusions as unparsed.")]
Level = Annotated[float, _option("--level SHARE", "The intervals' level.")]
Draws = Annotated[int, _option("--draws N", "Bootstrap draws.")]
Seed = Annotated[int, _option("--seed N", "Fixes the bootstrap and every other random choice.")]
Clip = Annotated[
    float, _option("--clip ORDERS", "Clip estimates' errors at this many orders of magnitude, or `none`.", parser=_clip)
]
Prices = Annotated[
    Texts,
    _option(
        "--price MODEL=IN,OUT...",
        "A model's price per million tokens, in place of the log's. Those of cached input and reasoning may follow.",
    ),
]
Runs = Annotated[Texts, _option("--run ID...", "A run with all its shards, or 'last'.")]
Jobs = Annotated[Texts, _option("--job ID...", "One shard of a run.")]
Studies = Annotated[Texts, _option("--study NAME...", "All that a study has listed. Its replies stay usable.")]


@app.command()
def run(config: Config, out: LogOut = Path("logs"), overrides: Overrides = None, shard: Shard = "0/1") -> None:
    """Generate what the log lacks of a study.

    Run it again to resume, or after adding sizes, rounds, repeats, items or models.

    Example: steinerscale run configs/gsm8k.yaml --set limit=50 --set "team_sizes=[1, 3, 5]"
    """
    result = api.run(**_given(locals()), check=False)
    say(result.text)
    raise typer.Exit(result.exit_status)


@app.command()
def analyze(
    logs: Logs,
    out: ResultsOut = Path("results"),
    tasks: Tasks = None,
    teams: Teams = None,
    condition: Annotated[Text, _option("--condition NAME", "The condition to feature. The CSV files have all.")] = None,
    mean: Annotated[
        bool, _option("--mean", "Draw the mean over models, not each one. Past six models it is the default.")
    ] = False,
    details: Annotated[bool, _option("--details", "Also print a row for every claim, with its baseline.")] = False,
    subset: Subset = None,
    by: Annotated[Texts, _option("--by COLUMN...", "Break the curves down by a column of the task's file.")] = None,
    max_n: Annotated[Whole, _option("--max-n N", "Where pooled curves stop. Default: 30, or the largest team.")] = None,
    mixes: Annotated[Texts, _option("--mix LABEL=MODEL,MODEL...", "A mixed team to draw from models' pools.")] = None,
    mix_sizes: Annotated[Wholes, _option("--mix-size N...", "Search for the best mix of this size.")] = None,
    prices: Prices = None,
    budgets: Annotated[
        list[float] | None, _option("--budget COST...", "Name the best choice at this cost per item.")
    ] = None,
    clip: Clip = 5.0,
    level: Level = 0.95,
    draws: Draws = 2000,
    seed: Seed = 0,
    tables_only: Annotated[bool, _option("--tables-only", "Write only the tables.")] = False,
    all_cells: AllCells = False,
    plugins: Plugins = None,
    strict: Strict = False,
) -> None:
    """Turn a log into a report, figures and tables.

    Earlier results in the folder are replaced. Your own files there are never deleted.

    Example: steinerscale analyze logs --out results --task gsm8k
    """
    say(api.report(**_given(locals(), mixes=_mixes(mixes), prices=_prices(prices))).text)


@app.command()
def plan(
    config: Config,
    out: LogOut = Path("logs"),
    overrides: Overrides = None,
    rate: Annotated[float | None, _option("--rate N", "Generations a second on one GPU. Default: the log's.")] = None,
    reply_tokens: Annotated[
        Whole, _option("--reply-tokens N", "A reply's mean length. Default: the log's, or else max_tokens.", min=1)
    ] = None,
) -> None:
    """Show what a study will cost, and whether it fits.

    It loads no weights and does not write to the log.

    Example: steinerscale plan configs/gsm8k.yaml --rate 40 --reply-tokens 150
    """
    result = api.plan(**_given(locals()))
    say(result.text)
    if result.problems:
        raise SteinerscaleError("\nerror: ".join(result.problems))


@app.command()
def fetch(config: Config, out: LogOut = Path("logs"), overrides: Overrides = None) -> None:
    """Download a study's data and models, for nodes without internet.

    A model or a Hub dataset that the log has used is fetched at the commit that the log pinned.

    Example: steinerscale fetch configs/gsm8k.yaml
    """
    if failed := api.fetch(**_given(locals())):
        say(f"Still missing: {', '.join(failed)}.")
        raise typer.Exit(1)
    say("The study's data and models are in place. Nodes that see these folders need no download.")


@app.command()
def submit(
    config: Config,
    out: LogOut = Path("logs"),
    overrides: Overrides = None,
    jobs: Annotated[Path, _option("--jobs FOLDER", "Where the jobs' scripts and output go.")] = Path("slurm-jobs"),
    dry_run: Annotated[bool, _option("--dry-run", "Only print the batch script.")] = False,
) -> None:
    """Run a study as a Slurm job array.

    The study file's `slurm` section names the resources. A job that is pre-empted or runs out of time saves its
    work and goes back into the queue.

    Example: steinerscale submit configs/gsm8k.yaml --set slurm.partition=gpu --set slurm.shards=8 --dry-run
    """
    say(api.submit(**_given(locals())).text)


@app.command()
def status(logs: Logs) -> None:
    """Show the work done and missing, the time left, and failures.

    It may be used while jobs are running.

    Example: steinerscale status logs
    """
    say(api.status(logs).text)


@app.command()
def show(
    logs: Logs,
    case: Annotated[
        Text, _option("--case RULE", "Find teams by a rule, such as outvoted, nobody_right, worsened or unparsed.")
    ] = None,
    task: Annotated[Text, _option("--task NAME", "Only this task.")] = None,
    item: Annotated[Text, _option("--item ID", "Only this item.")] = None,
    team: Annotated[Text, _option("--team NAME", "Only this model or mix.")] = None,
    condition: Annotated[Text, _option("--condition NAME", "Only this prompt and sampling.")] = None,
    protocol: Annotated[Text, _option("--protocol NAME", "Follow this protocol after round 1.")] = None,
    team_size: Annotated[Whole, _option("--size N", "Only teams of this size, or 0 for samples.", min=0)] = None,
    repeat: Annotated[Whole, _option("--repeat N", "Only this repeat, counting from 0.", min=0)] = None,
    count: Annotated[int, _option("--count N", "How many transcripts, each on another item.", min=1)] = 1,
    seed: Seed = 0,
    prompts: Annotated[bool, _option("--prompts", "Print each agent's exact prompt too.")] = False,
    subset: Subset = None,
    strict: Strict = False,
    all_cells: AllCells = False,
    plugins: Plugins = None,
) -> None:
    """Print a team's rounds on an item.

    What the options leave open is chosen with a fixed seed, among teams of 2 to 5 that debated if there are any.

    Example: steinerscale show logs --case outvoted --count 3 --prompts
    """
    say(api.show(**_given(locals())).text)


@app.command()
def compare(
    path: Logs,
    tasks: Tasks = None,
    teams: Teams = None,
    conditions: Conditions = None,
    protocols: Annotated[Texts, _option("--protocol NAME...", "Only this protocol.")] = None,
    rounds: Annotated[Wholes, _option("--round N...", "Default: 1, or the last if protocols or rounds differ.")] = None,
    sizes: Annotated[Wholes, _option("--n N...", "The team size. Default: the largest that both ran.")] = None,
    baseline_team: Annotated[Text, _option("--baseline-team NAME", "Subtract this team.")] = None,
    baseline_condition: Annotated[Text, _option("--baseline-condition NAME", "Subtract this condition.")] = None,
    baseline_protocol: Annotated[Text, _option("--baseline-protocol NAME", "Subtract this protocol.")] = None,
    baseline_round: Annotated[Whole, _option("--baseline-round N", "Subtract this round.")] = None,
    baseline_n: Annotated[Whole, _option("--baseline-n N", "Subtract this team size.")] = None,
    metrics: Annotated[Texts, _option("--metric NAME...", "Default: plurality, or within_order for estimates.")] = None,
    both_answered: Annotated[
        bool, _option("--both-answered", "Use only parsed replies, on the items where both sides have some.")
    ] = False,
    subset: Subset = None,
    seed: Seed = 0,
    draws: Draws = 2000,
    level: Level = 0.95,
    clip: Clip = 5.0,
    out: Annotated[Path | None, _option("--out FILE", "Also write a CSV file. An earlier comparison is kept.")] = None,
    prices: Prices = None,
    all_cells: AllCells = False,
    plugins: Plugins = None,
) -> None:
    """Compare models, prompts, temperatures, protocols or sizes, paired by item.

    Without a baseline, it compares every two selected cells that differ in one thing. P-values are
    corrected for the number of rows by Holm's method; the intervals are not.

    Example: steinerscale compare logs --baseline-team Qwen/Qwen2.5-7B-Instruct --n 5 --both-answered
    """
    options = _given(locals(), prices=_prices(prices), out=None)
    baseline = {key: options.pop(f"baseline_{key}", None) for key in ("team", "condition", "protocol", "round", "n")}
    say(api.describe_comparison(steinerscale.compare(**options, baseline=baseline), level, out).text)


@app.command()
def forecast(
    logs: Logs,
    n: Annotated[int, _option("--n N", "The largest team to forecast, up to 256.")] = 30,
    out: ResultsOut = Path("results"),
    tolerance: Annotated[
        float, _option("--tolerance SHARE", "What a smaller team may give up: 0.01 is a point, or 1% of an error.")
    ] = 0.01,
    difference: Annotated[
        float, _option("--difference SHARE", "The difference that the full study should detect, in those units.")
    ] = 0.02,
    tasks: Tasks = None,
    teams: Teams = None,
    subset: Subset = None,
    clip: Clip = 5.0,
    level: Level = 0.95,
    seed: Seed = 0,
    all_cells: AllCells = False,
    plugins: Plugins = None,
) -> None:
    """Forecast from a small pilot how many agents and items are worth paying for.

    The pilot is about 5 round-1 replies per item. Revision rounds are not forecast.

    Example: steinerscale forecast logs --n 30 --out results
    """
    say(api.forecast(**_given(locals())).text)


@app.command("import")
def import_file(
    path: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A flat table, or a log of lm-evaluation-harness, Inspect or a debate."),
    ],
    kind: Annotated[str, _option("--kind NAME", "number, math, choice, text, estimate, list, code, or a plugin's.")],
    out: LogOut = Path("logs"),
    task: Annotated[Text, _option("--task NAME", "The task's name, in place of the file's.")] = None,
    model: Annotated[Text, _option("--model NAME", "The model's name, in place of the file's.")] = None,
    team: Annotated[Text, _option("--team NAME", "Put all of an item's replies in one team of this name.")] = None,
    condition: Annotated[Text, _option("--condition NAME", "A name for the prompt and sampling settings.")] = None,
    repeat: Annotated[int, _option("--repeat N", "Number the file's repeats from here, to add further samples.")] = 0,
    columns: Annotated[Texts, _option("--column FIELD=COLUMN...", "A field's column, by name or number.")] = None,
    choice_reference: Annotated[
        Text, _option("--choice-reference NAME", "How a reference names an option: label, text, index0 or index1.")
    ] = None,
    list_reference: Annotated[
        Text, _option("--list-reference NAME", "Whether `any` entry of a reference's list is right, or the `whole`.")
    ] = None,
    filter: Annotated[
        Text, _option("--filter NAME", "Take this lm-evaluation-harness filter's answers, not the raw replies.")
    ] = None,
    keep_grades: Annotated[
        bool, _option("--keep-grades", "Store the file's own grades (`correct`), and do not grade.")
    ] = False,
    split_by: Annotated[Texts, _option("--split-by COLUMN...", "Make each value of this column a condition.")] = None,
    ignore_columns: Annotated[
        Texts, _option("--ignore-column COLUMN...", "Pool replies although they differ in this column.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Grade another tool's replies, and add them to a log.

    A flat table (CSV, TSV, Excel, JSON, JSON Lines or Parquet) has a row per reply, with the columns `item` or
    `question`, `reference`, and `response` (raw text) or `answer` (already extracted).

    Example: steinerscale import replies.csv --kind number --model my-model
    """
    result = steinerscale.import_file(**_given(locals(), columns=_columns(columns)))
    for line in result.notes:
        note(line)
    say(result.describe(out))


@app.command()
def score(
    logs: Logs,
    grader: Annotated[Text, _option("--grader YAML", "A task's `grader`, as a study would write it.")] = None,
    verifiers: Annotated[Texts, _option("--verifier YAML...", "An entry of `verifiers`.")] = None,
    tasks: Tasks = None,
    drop: Annotated[Texts, _option("--drop LABEL...", "Take this verifier, or `grader`, out of the results.")] = None,
    max_cost: Annotated[
        float | None, _option("--max-cost MONEY", "The most that all `score` commands may spend in this log.")
    ] = None,
    shard: Shard = "0/1",
    plugins: Plugins = None,
) -> None:
    """Score a log's replies with a grader or with verifiers.

    It generates nothing, and works on imported logs too. Run it again to resume.

    Example: steinerscale score logs --verifier "{label: mine, function: check.py:score}"
    """
    result = api.score(**_given(locals()), check=False)
    say(result.text)
    raise typer.Exit(result.exit_status)


@app.command()
def regrade(logs: Logs, plugins: Plugins = None) -> None:
    """Apply the current grader to a log's stored text.

    It needs no model. New grades go beside the raw rows, which stay as they are.

    Example: steinerscale regrade logs
    """
    say(api.regrade(**_given(locals())).text)


@app.command()
def hide(
    logs: Logs,
    runs: Runs = None,
    jobs: Jobs = None,
    studies: Studies = None,
    teams: Teams = None,
    conditions: Conditions = None,
    tasks: Tasks = None,
) -> None:
    """Take a run, study, team, condition or task out of the results.

    Nothing is deleted, and `unhide` undoes it. With no option, it lists the runs and what is hidden.

    A hidden run counts as never made, so running its study again generates other replies. A hidden team, condition or
    task stays hidden, and is not generated.

    Example: steinerscale hide logs --run last
    """
    say(api.set_hidden(**_given(locals()), hide=True).text)


@app.command()
def unhide(
    logs: Logs,
    runs: Runs = None,
    jobs: Jobs = None,
    studies: Studies = None,
    teams: Teams = None,
    conditions: Conditions = None,
    tasks: Tasks = None,
) -> None:
    """Bring back what `hide` took out of the results.

    With no option, it lists the runs and what is hidden.

    Example: steinerscale unhide logs --team qwen
    """
    say(api.set_hidden(**_given(locals()), hide=False).text)


def _mixes(options: Texts) -> dict[str, list[str]] | None:
    mixes: dict[str, list[str]] = {}
    for option in options or ():
        label, _, models = (part.strip() for part in option.partition("="))
        members = [model.strip() for model in models.split(",")]
        if not (label and all(members)):
            raise SteinerscaleError(f"--mix {option} must be LABEL=MODEL,MODEL, as in --mix pair=small,large.")
        if label in mixes:
            raise SteinerscaleError(f"--mix names two teams '{label}'. Give each its own label.")
        mixes[label] = members
    return mixes or None


def _prices(options: Texts) -> dict[str, dict[str, float]] | None:
    prices: dict[str, dict[str, float]] = {}
    names = ("input", "output", "cached_input", "reasoning")
    for option in options or ():
        model, _, numbers = (part.strip() for part in option.rpartition("="))
        try:
            values = [float(number) for number in numbers.split(",")]
        except ValueError:
            values = []
        if not (model and 2 <= len(values) <= len(names)):
            raise SteinerscaleError(
                f"--price {option} must be MODEL=INPUT,OUTPUT[,CACHED_INPUT[,REASONING]], as in --price large=2,8."
            )
        if model in prices:
            raise SteinerscaleError(f"--price names '{model}' twice. Keep one of them.")
        prices[model] = dict(zip(names, values, strict=False))
    return prices or None


def _columns(options: Texts) -> dict[str, str]:
    columns = {}
    for option in options or ():
        field, _, column = (part.strip() for part in option.partition("="))
        if not (field and column):
            raise SteinerscaleError(f"--column {option} must be FIELD=COLUMN, as in --column reference=gold.")
        columns[field] = column
    return columns


@app.callback(invoke_without_command=True)
def _without_command(version: Annotated[bool, _option("--version", "Show the version.")] = False) -> None:
    if version:
        say(f"steinerscale {steinerscale.__version__}")
        raise typer.Exit


def _skip_last_collection() -> None:
    # Triton, which comes with PyTorch, would print thirty lines about the objects that were not collected.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # Each search for reference cycles walks the objects of pandas, SciPy and Matplotlib. At Python's own pace, and
    # once more on exit, that is a seventh of a command's time.
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Models write characters that a locale may lack.
    try:
        app()
    except (SteinerscaleError, OSError) as error:
        note(f"error: {error}")
        sys.exit(1)

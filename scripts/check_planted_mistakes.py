"""Show that `check_against_release.py` catches mistakes, and that no intended difference hides them.

Each mistake is planted in a copy of the release's wheel, which does not change as the source does. The full check of
one scenario must then fail. Whether its compact form in the tests fails too is printed beside it.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from differential.release import unpacked_wheel  # noqa: E402
from differential.scenarios import RELEASE  # noqa: E402


class Mistake(NamedTuple):
    name: str
    scenario: str
    file: str
    right: str
    wrong: str


MISTAKES = [
    Mistake("The equal-cost gain has the wrong sign", "priced", "analysis/tables/frontier.py",
            '"gain": score - vote', '"gain": vote - score'),
    Mistake("Cached tokens cost the full price", "imported_teams", "prices.py",
            "cached * cached_price", "cached * self.input"),
    Mistake("The two directions of a flip are swapped", "partial_credit", "analysis/tables/revision.py",
            '("score_fell", "score_rose")', '("score_rose", "score_fell")'),
    Mistake("Unparsed replies can win a vote", "protocols", "stats/voting.py",
            "keepdims=True)) & (votes > 0)", "keepdims=True)) | (votes == 0)"),
    Mistake("A curve needs three quarters of the items, not half", "protocols", "analysis/cell/observed_curves.py",
            "2 * left.sum() >= items.sum()", "4 * left.sum() >= 3 * items.sum()"),
    Mistake("Intervals are at 90%", "lists", "analysis/table_builder.py",
            "self._task.options.level", "0.9"),
    Mistake("Seeds are derived in another way", "kinds", "logs/identity.py",
            '"{turn}/{agent}"', '"{agent}/{turn}"'),
    Mistake("A debate's transcript is in another order", "kinds", "protocols/debate.py",
            "order = shuffled(turn.size, chance)", "order = shuffled(turn.size, chance)[::-1]"),
    Mistake("Turns have new ids, so old logs are generated again", "chains", "logs/identity.py",
            "/{repeat}/{round}", "/{round}/{repeat}"),
]  # fmt: skip


def is_caught(source, *options):
    command = [sys.executable, ROOT / "scripts/check_against_release.py", "--source", source, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if " unintended and " not in done.stdout:
        sys.exit(f"The check did not finish:\n{done.stderr}")
    return done.returncode != 0


def main():
    scenarios = sorted({mistake.scenario for mistake in MISTAKES})
    unchanged = unpacked_wheel(RELEASE)
    if is_caught(unchanged, "--scenario", *scenarios) or is_caught(unchanged, "--compact"):
        sys.exit("The check fails without any mistake, so its failing with one would show nothing.")
    missed = 0
    print("Mistake | Full check | Compact form\n---|---|---")
    for mistake in MISTAKES:
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(unchanged, scratch, dirs_exist_ok=True)
            file = Path(scratch, "steinerscale", mistake.file)
            text = file.read_text()
            assert text.count(mistake.right) == 1, mistake.name
            file.write_text(text.replace(mistake.right, mistake.wrong))
            full = is_caught(scratch, "--scenario", mistake.scenario)
            # Its sample may hold the metric from another scenario.
            compact = is_caught(scratch, "--compact", "-s", mistake.scenario) or is_caught(scratch, "--compact")
        missed += not full
        print(mistake.name, *("caught" if caught else "MISSED" for caught in (full, compact)), sep=" | ", flush=True)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()

"""Running `analyze` and `show` in this process, and labels that try to be more than text."""

from unittest.mock import patch

from synthetic import team
from typer.testing import CliRunner

from steinerscale import analyze
from steinerscale.analysis.interfaces import ANALYSES
from steinerscale.cli import app
from steinerscale.reporting.contents import Contents

VOTING_TASK = '../<img src=x onerror="document.title=1">'
FERMI_TASK = "=cmd|' /C calc'!A0 $\\frac{1$ 100%"
MODELS = ("_a&b#{x}^~ \\input{/nowhere} [bold]", "@SUM(1) 模型 \x1b[31mé\u202e")
REPLY = "</pre></details><script>document.title = 'ran'</script><img src='missing.png'>{{ 7 * 7 }}\x1b[2J\nFINAL: 0"


def cli(*arguments):
    """What the command printed. Errors are raised."""
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def real(label, members=None):
    """A team that the log takes for real, to test what real data would get."""
    return team(label, members, simulated=False)


def overview(root, condition=None, **options):
    """Without forecasts, which take most of the time on small logs."""
    with patch.object(ANALYSES["forecast"], "task_types", ()):
        return Contents(analyze(root, draws=200, condition=condition, **options))

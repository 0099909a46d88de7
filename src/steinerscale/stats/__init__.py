"""The estimators, as pure functions over NumPy arrays. `docs/reference/statistics.md` defines them.

Most return a value per item. `mean` or `share` makes a `Statistic` of those, statistics subtract in pairs, and
`estimate` gives any number of them their intervals from one `Bootstrap` of the items.
"""

from steinerscale.arguments import check_on_failure
from steinerscale.stats.arrays import ABSTAINS, item_means
from steinerscale.stats.averaging import (
    Decomposition,
    bias_correlation,
    decompose,
    dispersion,
    error_scores,
    geometric_mean,
    median_and_trimmed,
    within_order,
)
from steinerscale.stats.bootstrap import Bootstrap
from steinerscale.stats.choosing import best_option, crossfit_best, smallest_margin, sufficient_size
from steinerscale.stats.correctness import (
    all_correct,
    correctness_icc,
    credit_icc,
    effective_size,
    ideal_majority,
    ideal_pass,
    paper_bound,
    pass_at,
)
from steinerscale.stats.exact_voting import exact_plurality
from steinerscale.stats.intervals import Estimate, estimate, wilson
from steinerscale.stats.significance import holm, sign_flip_p
from steinerscale.stats.statistic import Statistic, average, combine, mean, quotient, reduction, share
from steinerscale.stats.voting import (
    Tally,
    chosen_credit,
    disagreement,
    leaders,
    modal_limit,
    opposing_majority,
    pair_bound,
    plurality,
    support,
    tally,
)
from steinerscale.stats.weighted_voting import best_of_n

__all__ = [
    "ABSTAINS",
    "Bootstrap",
    "Decomposition",
    "Estimate",
    "Statistic",
    "Tally",
    "all_correct",
    "average",
    "best_of_n",
    "best_option",
    "bias_correlation",
    "chosen_credit",
    "combine",
    "correctness_icc",
    "credit_icc",
    "crossfit_best",
    "decompose",
    "disagreement",
    "dispersion",
    "effective_size",
    "error_scores",
    "estimate",
    "exact_plurality",
    "geometric_mean",
    "holm",
    "ideal_majority",
    "ideal_pass",
    "item_means",
    "leaders",
    "mean",
    "median_and_trimmed",
    "modal_limit",
    "opposing_majority",
    "pair_bound",
    "paper_bound",
    "pass_at",
    "plurality",
    "quotient",
    "reduction",
    "share",
    "sign_flip_p",
    "smallest_margin",
    "sufficient_size",
    "support",
    "tally",
    "wilson",
    "within_order",
]

check_on_failure(globals(), __all__)

- reason: The note on unpriced models says that their tokens cannot be compared, and no longer that they count alike.
  tables: ["compare*", "*comparison", "*frontier", best_choice, equal_cost, equal_cost_teams, mean_equal_cost]
  what: [note]
- reason: A judge's verdict has the round that the log and every other table give it, and not the one that it read.
  tables: [discretionary]
  what: [row gone, row added]
  where: {rule: judge}
- reason: >-
    The one rule for shared items leaves out a rule that would cost over half of them. The table's own rule could leave
    one item in twenty.
  tables: [discretionary]
  what: [value, low, high, items, item_set, note, row gone, row added]
  cases: ["*/rows", "*/size", "*/round"]
- reason: Every count of tokens says whether replies count only as far as they are read.
  tables: [selectors]
  what: [note]
  where: {metric: extra_tokens}
- reason: The mean over many orders replaces one random order, whose result depended on the seed.
  tables: [early_stopping]
  what: [value, low, high, note]
  where: {metric: [accuracy, gain, samples, tokens]}
- reason: >-
    A baseline is no longer cross-fitted, which put it below two equal members. It is the strongest one, and the margin's
    interval needs a win over each.
  tables: [mixes, synthetic_mixes, mix_choice, equal_cost_teams]
  what: [value, low, high, items, item_set, note]
  where: {metric: [best_member, minus_best_member, gain_over_best_member, single]}
- reason: The same for the gain of the best mix, and for the finding that rests on these margins.
  tables: [mix_choice]
  what: [value, low, high, note]
  where: {metric: gain}
- reason: The same.
  tables: [findings_evidence]
  what: [value, low, high, note, verdict]
  where: {finding: 14}
- reason: >-
    The choice is the cheapest way that is not shown to be worse than the leader, among those whose costs compare. Its
    gain is the smallest margin over the votes, and is not measured where their pools end first.
  tables: [best_choice]
  what: [choice, spent, vote, vote_spent, value, low, high, items, item_set, row gone, row added, table gone]
- reason: The mean over sizes is gone. It averaged -15.6, -13.0 and +22.7 into a loss of 2.0.
  tables: [equal_cost, mean_equal_cost]
  what: [row gone]
  where: {n: null}
- reason: Tokens of different models are no common cost, so without prices a mix or another model's judge has no such vote.
  tables: [equal_cost_teams]
  what: [value, low, high, items, item_set, row gone, table gone]
  where: {unit: [tokens, output_tokens]}
  cases: ["conditions/*", "estimates/*", "lists/*", "chains/*", "commands/*", "format_1/*", "fixture*", "imported_pools/*"]
- reason: The same.
  tables: [equal_cost]
  what: [value, low, high, items, item_set, row gone]
  where: {unit: tokens, protocol: "*model=*"}
- reason: One agent is compared only with a team of two or more, and no longer with one of 1.015.
  tables: [equal_cost_teams]
  what: [table gone]
  cases: ["limits/*"]
- reason: >-
    A vote of equal cost goes as far as nearly every item's pool allows, and costs within 2% count as equal. More of
    these gains are therefore measured.
  tables: [cost, equal_cost, equal_cost_teams]
  what: [value, low, high, items, item_set, note]
  where: {value: null}
- reason: The same, and an aggregator that costs nothing is a way like any other.
  tables: [equal_cost, equal_cost_teams, mean_equal_cost, frontier]
  what: [row added]
- reason: A mean names its items once all its models have the row.
  tables: [mean_equal_cost]
  what: [item_set]
  where: {metric: voters}
- reason: The frontier is among ways whose costs compare, aggregators included.
  tables: [frontier]
  what: [on_frontier]
  cases: ["[!p]*", "pro*", "partial*"]
- reason: >-
    Each group of comparable ways shares its own items and teams, a way's cost is that of the teams that it scores, and a
    few short pools no longer end the pooled votes.
  tables: ["*frontier", cost]
  what: [value, low, high, items, item_set, spent, on_frontier, row gone]
  where: {metric: [plurality, within_order, coverage]}
  cases: ["*/rows", "*/size", "*/round"]
- reason: A table that has gained or lost its rows is listed accordingly.
  tables: [omitted]
  what: [row gone, row added]
  where: {table: [best_choice, equal_cost_teams, mean_equal_cost]}
- reason: The bounds for estimates draw their seeded subsets from the pools that are large enough, so the draws differ.
  tables: [scaling_bounds]
  what: [value, low, high]
  where: {metric: [within_order, coverage]}
- reason: A model with a price keeps its cost in money, though another model has none.
  tables: ["analyze:frontier"]
  what: [row gone, row added]
  where: {team: a}
- reason: A rate of 0 on a few of a cell's items, such as the one that kept whole replies, is not measured.
  tables: ["*health", "*summary"]
  what: [value, low, high, items, item_set, note, row gone]
  where: {value: 0, metric: [identical, changed_mind, answered_first, ignored_answer_first, "found_by_*"]}
- reason: >-
    Teams that are right on every item show no variance, so their difference from a pooled or predicted score looked sure.
    Its interval now allows for misses too rare to be among the items.
  tables: [cost, equal_cost, mean_equal_cost, equal_cost_teams, mixes, prediction, chain, mean_chain]
  what: [low, high]
  where: {metric: [gain, gain_over_voting, minus_mean_member, error]}
- reason: >-
    The same holds between cells, since the vote of a whole small pool is as coarse as a team. The p-value allows for
    those misses too.
  tables: ["compare*", "*comparison"]
  what: [low, high, p, p_holm]
- reason: The same.
  tables: ["*temperature", "*interventions"]
  what: [low, high]
  where: {metric: "*_change"}
- reason: The same.
  tables: [team_differences]
  what: [low, high]
- reason: The same.
  tables: [synthetic_mixes]
  what: [low, high]
  where: {metric: minus_mean_member}
- reason: The same, for the largest teams against smaller ones that are drawn from them.
  tables: ["*gains"]
  what: [low, high]
  where: {source: observed, round: 1, n_from: [1, 2]}
- reason: The same, for the finding that rests on that gain.
  tables: [findings_evidence]
  what: [low, high]
  where: {finding: 2}
- reason: The error of the chain with one error rate is a difference of shares, so it always has an interval.
  tables: [chain, mean_chain]
  what: [note]
  where: {source: one_rate, metric: error}
- reason: A text task with no grader says how many of its wrong answers contain the reference.
  tables: [health]
  what: [row added]
  where: {metric: wrong_with_reference}

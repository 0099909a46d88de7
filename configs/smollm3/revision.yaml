# Does a debate gain from its peers, or from reading one's own reasoning?
#
# These comparisons were fixed before the run. Each is the paired difference in the vote's accuracy, averaged over
# teams of 2 and 5, with a 95% interval. An interval within 5 points of zero on both sides counts as "the same".
#   1. debate minus round 1
#   2. debate minus self, which is the main one
#   3. debate minus placebo
#   4. private debate minus shared debate, which layouts.yaml runs
#   5. debate minus the largest round-1 vote of reason_first.yaml that computes no more tokens, at each size
# Anything else that is reported was chosen afterwards.
include: _held_out.yaml
name: smollm3-revision
samples: 30 # for a round-1 vote that costs as much as each protocol
rounds: 2
max_tokens: 256
protocol: [debate, self, placebo]

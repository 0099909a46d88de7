# What the tokens of revision.yaml's debates buy when the model reasons before it answers. Run it into the same log.
include: _held_out.yaml
name: smollm3-reason-first
prompt: reason_first
samples: 10
rounds: 1
max_tokens: 384

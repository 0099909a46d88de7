# Comparison 4 of revision.yaml: the same round-1 replies, revised under each layout.
include: _held_out.yaml
name: smollm3-layouts
rounds: 2
max_tokens: 256
protocol: [debate, {name: debate, layout: private}]

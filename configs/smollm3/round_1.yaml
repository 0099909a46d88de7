include: _model.yaml
name: smollm3-round-1
tasks:
  - {name: gsm8k, limit: 500}
  - {name: arc, subset: paper, limit: 500}
  - {name: realfp, subset: paper}
team_sizes: [1, 2, 5, 30] # the smaller teams test what the team of 30 predicts
rounds: 1
max_tokens: 256

# The paper's round 1 on three small models of different families, on a CPU. docs/results.md has the results.
# It took 73 minutes on two cores.
name: small-models
tasks:
  - {name: arc, subset: paper}
  - gsm8k
  - {name: realfp, subset: paper}
limit: 300
models:
  - ibm-granite/granite-4.0-350m
  - HuggingFaceTB/SmolLM2-360M-Instruct
  - allenai/OLMo-2-0425-1B-Instruct
team_sizes: [1, 2, 5, 30] # the smaller teams test what the team of 30 predicts
rounds: 1
prompt: answer_first
enforce_format: true
temperature: 0.4
max_tokens: 64
replies: needed
engine:
  name: transformers
  options: {dtype: float32, batch_size: 608} # 16 items at a time

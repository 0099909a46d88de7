# ../five_types.yaml, cut down for a small model on a CPU. docs/results.md has the results.
# It took 21 minutes on two cores.
include: ../five_types.yaml
name: five_types_small
limit: 30
models: [ibm-granite/granite-4.0-350m]
team_sizes: [1, 3, 6, 10]
max_tokens: 32
protocol: [debate, relay]
engine:
  name: transformers
  options: {dtype: float32, batch_size: 320}

# ../humaneval.yaml, cut down for a small model on a CPU. docs/results.md has the results.
# It took 22 CPU-minutes.
include: ../humaneval.yaml
name: humaneval_small
models: [ibm-granite/granite-4.0-350m]
samples: 10
max_tokens: 512
engine:
  name: transformers
  options: {dtype: bfloat16, batch_size: 320, cache_gb: 5}

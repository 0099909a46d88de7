# The study that bench_dtypes.py runs in each dtype.
name: dtypes
tasks: [sample_arithmetic]
models: [ibm-granite/granite-4.0-350m]
team_sizes: [1, 5, 30]
rounds: 1
prompt: answer_first
enforce_format: true
temperature: 0.7
max_tokens: 96
replies: needed # stops each reply once it has given its answer
engine: auto

# Does a debate score the same under the shared layout as under the private one? docs/results.md has the results.
# It took 32 minutes on two cores.
name: layouts
tasks: [{name: arc, subset: paper}]
limit: 300
models: [ibm-granite/granite-4.0-350m]
team_sizes: [5]
rounds: 2
prompt: answer_first
enforce_format: true
temperature: 0.7
max_tokens: 40 # the answer and about one sentence, which peers read whole
replies: needed
protocol: # both revise the same round-1 replies
  - {name: debate, layout: shared}
  - {name: debate, layout: private}
engine:
  name: transformers
  options: {dtype: float32, batch_size: 160}

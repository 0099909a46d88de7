# A real small model on a CPU: does a team of its copies do arithmetic better than one?
name: quickstart
tasks:
  - {path: quickstart.csv, name: sums, kind: number} # 110 easy, model-written word problems
models: [ibm-granite/granite-4.0-350m]
team_sizes: [1, 3, 12]
rounds: 1
prompt: answer_first
enforce_format: true
temperature: 1.0
max_tokens: 96
replies: needed # stops each reply once it has given its answer
engine: auto

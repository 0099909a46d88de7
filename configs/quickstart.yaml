# A real small model on a CPU: does a team of its copies do arithmetic better than one?
name: quickstart
tasks: [sample_arithmetic]
models: [ibm-granite/granite-4.0-350m]
team_sizes: [1, 3, 9]
rounds: 1
prompt: reason_first # with answer_first, the paper's prompt, this model's vote gains next to nothing
temperature: 0.7
max_tokens: 160
engine: auto

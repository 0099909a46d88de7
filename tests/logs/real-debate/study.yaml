# The study behind log/: real replies of SmolLM3-3B, on which the report is tested.
name: real-debate
tasks:
  - name: sample_arithmetic # its last 12 items
    leave_out:
      [
        arithmetic-01, arithmetic-02, arithmetic-03, arithmetic-04, arithmetic-05, arithmetic-06,
        arithmetic-07, arithmetic-08, arithmetic-09, arithmetic-10, arithmetic-11, arithmetic-12,
        arithmetic-13, arithmetic-14, arithmetic-15, arithmetic-16, arithmetic-17, arithmetic-18,
        arithmetic-19, arithmetic-20, arithmetic-21, arithmetic-22, arithmetic-23, arithmetic-24,
        arithmetic-25, arithmetic-26, arithmetic-27, arithmetic-28
      ]
models:
  - {id: HuggingFaceTB/SmolLM3-3B, chat_template_kwargs: {enable_thinking: false}}
team_sizes: [3]
samples: 16
rounds: 2
protocol: [debate, self]
max_tokens: 160
replies: needed
engine:
  name: transformers
  options: {dtype: bfloat16, batch_size: 200}

# One of the paper's models under the paper's protocol, on a CPU. docs/results.md has the results.
include: ../paper/_protocol.yaml
models:
  - {id: HuggingFaceTB/SmolLM3-3B, chat_template_kwargs: {enable_thinking: false}}
repeats: 1
engine:
  name: transformers
  options: {dtype: bfloat16, batch_size: 304, cache_gb: 4}

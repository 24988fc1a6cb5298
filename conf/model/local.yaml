# A Hugging Face chat model on this machine. Needs the extra `local`.
backend: local
name: HuggingFaceTB/SmolLM2-135M-Instruct  # an id on the Hub, or a folder
label: null               # the name in tables
temperature: null         # null: the task's default
max_tokens: null
params: {}                # top_p
on_overflow: drop_oldest  # or end
max_reason_chars: 200     # bounds the reason in a reply; null: no bound
device: null              # null: a GPU if there is one
threads: 1                # for each worker

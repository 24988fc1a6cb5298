# @package _global_
# Does a summary of what it has seen help a model? 54 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: low_easy,low_medium,low_hard,medium_easy,medium_medium,medium_hard,high_easy,high_medium,high_hard
      agent: llm,llm_memory
      prompt: default
      seed: range(3)

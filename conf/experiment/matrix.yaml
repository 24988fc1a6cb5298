# @package _global_
# Both agents with all eight prompt sets: 432 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: low_easy,low_medium,low_hard,medium_easy,medium_medium,medium_hard,high_easy,high_medium,high_hard
      agent: llm,llm_memory
      prompt: default,default-exploration,default-exploitation,default-balance,reasoning,reasoning-exploration,reasoning-exploitation,reasoning-balance
      seed: range(3)

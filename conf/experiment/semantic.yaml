# @package _global_
# Do meaningful names help? Four worlds and their symbolic twins, five runs each: 40 episodes a model.
repeats: 5
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: glob(semantic/*)
      env.names: own,codes
      agent: llm
      prompt: default

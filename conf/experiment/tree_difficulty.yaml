# @package _global_
# Good branches from common to rare. 160 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: search/tree
      env.good: 1
      env.traps: 1,2,3,5
      agent: llm,explore_exploit
      seed: range(40)

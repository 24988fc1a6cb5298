# @package _global_
# A gold clause from short to long. 160 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: search/maxsat
      env.gold_size: 2,3,4,5
      agent: llm,explore_exploit
      seed: range(40)

# @package _global_
# How does reward grow with the budget? 480 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: search/hill,search/tree,search/maxsat
      env.queries: 12,24,36,48
      agent: llm,explore_exploit
      seed: range(40)

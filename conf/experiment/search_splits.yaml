# @package _global_
# Do several short runs beat one long one? 480 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: search/hill,search/tree,search/maxsat
      agent: llm,explore_exploit
      agent.splits: 1,2,3,4
      seed: range(40)

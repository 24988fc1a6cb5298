# @package _global_
# A needle from broad to narrow. 160 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: search/hill
      env.needle_width: 0.1,0.03,0.01,0.003
      agent: llm,explore_exploit
      seed: range(40)

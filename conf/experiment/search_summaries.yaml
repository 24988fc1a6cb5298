# @package _global_
# Does a hand-over free a model from its first idea? 1 is no hand-over. 600 episodes a model.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: search/hill,search/tree,search/maxsat
      agent: llm_summary
      agent.summaries: 1,2,3,4,6
      seed: range(40)

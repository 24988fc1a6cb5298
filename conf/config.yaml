defaults:
  - _self_
  - env: low_easy
  - agent: llm
  - prompt: default
  - model: local
  - experiment: null
  - override hydra/launcher: joblib

seed: 0                # draws the world and the agent's random choices
repeats: 1             # runs on each world
out: multirun/default  # the results folder; runs accumulate in it
workers: null          # processes for scripted agents and local models; null: one for each core
concurrency: 64        # calls in flight to served models

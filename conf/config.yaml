defaults:
  - _self_
  - env: low_easy
  - agent: llm
  - prompt: default
  - model: local
  - experiment: null
  - override hydra/launcher: joblib
  - override hydra/sweeper: symexp
  - override hydra/job_logging: symexp

hydra:
  job:
    name: symexp
  run:
    dir: ${out}
  sweep:
    dir: ${out}
    subdir: jobs/${hydra.job.num}

agent:
  assist: null         # exploration or exploitation: on the grid, an error-free agent makes those moves for the player

seed: 0                # draws the world, and the choices of scripted agents and local models
repeats: 1             # runs on each world
out: multirun/default  # the results folder; runs accumulate in it
export: null           # files to write for each episode: png, pdf, gif, json, a list such as [png,json], or all
workers: null          # processes for scripted agents and local models; null: one for each core
concurrency: 64        # calls in flight to served models
cluster: null          # a Dask scheduler's address, such as tcp://HOST:8786
max_cost: null         # a cap in dollars on this command's episodes, earlier runs of them included
on_change: stop        # if code or weights have changed since stored episodes were paid for: stop, replay or accept
climb: false           # true: play a ladder rung by rung, and stop for a system once it clearly fails
metric: null           # the score whose mean a job returns, as to Optuna; null: success, or else reward
dry_run: false         # true: print the plan and an estimate, and call nothing

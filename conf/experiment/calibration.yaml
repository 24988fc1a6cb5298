# @package _global_
# Do the measured errors recover known rates of slips? 36 lapse agents on 90 worlds, with no model.
out: multirun/calibration
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: low_easy,low_medium,low_hard,medium_easy,medium_medium,medium_hard,high_easy,high_medium,high_hard
      agent: lapse
      agent.explore_lapse: 0,0.1,0.2,0.4,0.6,0.8
      agent.exploit_lapse: 0,0.1,0.2,0.4,0.6,0.8
      seed: range(10)

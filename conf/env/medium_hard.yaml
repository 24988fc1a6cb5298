defaults:
  - base/grid
  - _self_

exploration: medium
dag: hard

defaults:
  - base/grid
  - _self_

exploration: high
dag: easy

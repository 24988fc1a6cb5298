defaults:
  - base/grid
  - _self_

exploration: low
dag: easy

defaults:
  - default
  - _self_

name: reasoning
reasoning: true

defaults:
  - default-exploration
  - _self_

name: reasoning-exploration
reasoning: true

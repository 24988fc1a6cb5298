defaults:
  - default-balance
  - _self_

name: reasoning-balance
reasoning: true

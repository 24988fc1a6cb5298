# @package env
defaults:
  - /env/custom/file@_here_
  - _self_

name: semantic/letter
path: builtin:semantic/letter

# @package env
defaults:
  - /env/custom/file@_here_
  - _self_

name: semantic/pasta
path: builtin:semantic/pasta

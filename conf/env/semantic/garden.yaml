# @package env
defaults:
  - /env/custom/file@_here_
  - _self_

name: semantic/garden
path: builtin:semantic/garden

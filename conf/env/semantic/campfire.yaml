# @package env
defaults:
  - /env/custom/file@_here_
  - _self_

name: semantic/campfire
path: builtin:semantic/campfire

# @package env
task: tree
family: fixed
name: null
queries: 48
listing: paths  # or neighbours: a line for each node, at three times the tokens

# Null takes the value listed in docs/search.md.
traps: null
good: null
chains: null
trap_depth: null
good_depth: null

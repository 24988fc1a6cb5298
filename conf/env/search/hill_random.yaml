# @package env
task: hill
family: random
name: null
queries: 48

# Null takes the value listed in docs/search.md.
halvings: null
needle_halvings: null
decoy_heights: null
decoy_shift: null
decoy_width: null
needle_shift: null
needle_height: null
needle_width: null

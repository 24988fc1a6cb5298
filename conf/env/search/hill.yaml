# @package env
task: hill
family: fixed
name: null
queries: 48

# Null takes the value listed in docs/search.md.
decoys: null
decoy_heights: null
decoy_width: null
needle: null
needle_height: null
needle_width: null

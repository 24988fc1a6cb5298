# @package env
task: maxsat
family: fixed
name: null
queries: 48

# Null takes the value listed in docs/search.md.
variables: null
gold_size: null
gold_weight: null
other_size: null
other_clauses: null

# @package env
task: grid
name: null            # null: exploration_dag
exploration: low      # low, medium or high
dag: easy             # easy, medium or hard
alpha: 3              # the budget is floor(alpha × open cells) steps
exploit_only: false   # true: the whole map and every task are shown at the start

# Null takes the level's value, as listed in docs/worlds.md. A span is [least,most] or one number.
tasks: null
layer_cap: null
or_probability: null
group_size: null      # span
goal_arity: null      # span
depth_bias: null
density: null
corridor_width: null  # span
aspect_ratio: null
width: null
height: null
spacing: null

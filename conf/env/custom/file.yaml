# @package env
task: grid
name: custom/file
path: null          # an episode file, a collection, a drawn map, or a folder of episodes and drawn maps
split: null         # of a collection: one split or a list; null: all
ids: null           # one map id or a list, with * for any text; null: all
alpha: null         # null: each map's own budget
names: own          # codes: the symbolic twin, with random names
exploit_only: null  # true: the whole map and every task are shown at the start; null: as the file says

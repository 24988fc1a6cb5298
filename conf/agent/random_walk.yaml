name: random_walk
_target_: symexp.grid.agents.RandomWalk

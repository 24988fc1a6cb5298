name: random_revisit
_target_: symexp.grid.agents.RandomRevisit

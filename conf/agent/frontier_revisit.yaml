name: frontier_revisit
_target_: symexp.grid.agents.FrontierRevisit

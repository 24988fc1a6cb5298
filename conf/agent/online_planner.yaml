name: online_planner
_target_: symexp.grid.agents.OnlinePlanner

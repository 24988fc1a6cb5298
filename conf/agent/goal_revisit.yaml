name: goal_revisit
_target_: symexp.grid.agents.GoalRevisit

name: dependency_greedy
_target_: symexp.grid.agents.DependencyGreedy

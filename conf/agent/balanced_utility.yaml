name: balanced_utility
_target_: symexp.grid.agents.BalancedUtility

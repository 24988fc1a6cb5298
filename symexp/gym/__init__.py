"""Importing this registers the tasks with Gymnasium. See docs/gymnasium.md."""

import gymnasium

__all__: list[str] = []

gymnasium.register("symexp/Grid-v0", "symexp.gym.grid:GridGym")
gymnasium.register("symexp/Hill-v0", "symexp.gym.search:HillGym")
gymnasium.register("symexp/Tree-v0", "symexp.gym.search:TreeGym")
gymnasium.register("symexp/MaxSat-v0", "symexp.gym.search:MaxSatGym")

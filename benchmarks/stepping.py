"""Steps a second with a random agent and live scoring, against Minigrid's DoorKey-8x8. Needs the extra `bench`."""

import random
import sys
import time

import gymnasium

from benchmarks.verdict import judge
from symexp.core.protocols import Agent
from symexp.core.rollout import Rollout
from symexp.tasks.grid.agents import FrontierRevisit, RandomWalk
from symexp.tasks.grid.config import GridConfig


def ours(agent: Agent, episodes: int, *, with_generation: bool, **settings: object) -> float:
    cell = GridConfig.read({"exploration": "medium", "dag": "medium", "alpha": 3, **settings})
    steps = seconds = 0.0
    for seed in range(episodes):
        before_generation = time.process_time()
        world = cell.world(seed)
        started = before_generation if with_generation else time.process_time()
        env = world.make_env()
        Rollout(env).play(agent, seed)
        steps, seconds = steps + env.scores()["steps"], seconds + time.process_time() - started
    return steps / seconds


def minigrid(steps: int) -> float:
    """Without Gymnasium's wrappers. Like ours, it makes a new world for each episode."""
    env, rng = gymnasium.make("minigrid:MiniGrid-DoorKey-8x8-v0").unwrapped, random.Random(0)
    started = time.process_time()
    env.reset(seed=0)
    for _ in range(steps):
        if any(env.step(rng.randrange(7))[2:4]):
            env.reset()
    return steps / (time.process_time() - started)


def main() -> bool:
    for side in (32, 64):
        large = {"width": side, "height": side, "tasks": side, "exploration": "high"}
        times = [1e6 / ours(agent, 5, with_generation=False, **large) for agent in (RandomWalk(), FrontierRevisit())]
        print(f"{side}×{side}, {side} tasks, µs a step: random_walk {times[0]:.1f}, frontier_revisit {times[1]:.1f}")
    theirs, mine = minigrid(40_000), ours(RandomWalk(), 3000, with_generation=True)
    print(f"Steps a second, world generation included: {mine:,.0f}, and {theirs:,.0f} for Minigrid")
    return judge("symexp / Minigrid", mine / theirs, at_least=4)


if __name__ == "__main__":
    sys.exit(not main())

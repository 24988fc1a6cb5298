"""A plug-in whose report extends the generic one, and whose metrics have awkward names and signs."""

import random

from pydantic import BaseModel

import symexp
from symexp.analysis.episode_view import EpisodeView, Mark, Verdict
from symexp.analysis.tables import Column, Section, Table
from symexp.analysis.task_report import TaskReport

ENTRY_POINTS = {"doors": f"{__name__}:Doors"}


class DoorsEnv(symexp.ToolEnv):
    def __init__(self, world):
        self.world, self.looked, self.opened = world, False, None

    def opening(self):
        return "There are two doors."

    def call(self, call):
        if call.name == "look":
            self.looked = True
            return symexp.ToolResult(str(self.world["door"]))
        self.opened = call.arguments["door"]
        return symexp.ToolResult("Opened.", done=True, details={"error": not self.looked})

    def scores(self):
        success = self.opened == self.world["door"]
        error = {"exploration_error": float(not self.looked), "graph_id": str(self.world["seed"] // 2)}
        return {"success": success, **error, "cost": 7, "net gain": 40 * success - 30}


class Opener:
    def __init__(self, care=1.0):
        self.care = care

    def reset(self, seed):
        self.looks = random.Random(seed).random() < self.care

    def act(self, observation):
        if self.looks and observation.step == 0:
            return symexp.ToolCall("look", {})
        return symexp.ToolCall("open", {"door": int(observation.text) if self.looks else 0})


class DoorsView(EpisodeView):
    def verdict(self, step):
        return Verdict("It opened a door unseen.", Mark.EXPLORATION) if step["error"] else super().verdict(step)


class DoorsReport(TaskReport):
    @classmethod
    def view(cls, episode, options):
        return DoorsView(episode)

    def sections(self):
        table = Table("haste", "Haste", self.rows, [Column("system", "system")])
        return [*super().sections(), Section("Haste", ["About haste."], tables=[table])]

    def more_headlines(self):
        return ["Doors matter."]


class Doors(symexp.Task):
    name = "doors"
    rules = "Open the right door."
    tools = (symexp.ToolSpec("look", "Look.", {}), symexp.ToolSpec("open", "Open.", {"door": {"type": "integer"}}))
    metrics = {
        "success": symexp.Metric("Success", "share"),
        "exploration_error": symexp.Metric("Exploration error", "share", "lower"),
        "cost": symexp.Metric("Entry fee", better="lower"),
        "net gain": symexp.Metric("Net gain"),
    }

    class Config(BaseModel):
        pass

    def draw(self, config, seed):
        return {"door": int(seed % 3 == 0), "seed": seed, "budget": 3}

    def make_env(self, world):
        return DoorsEnv(world)

    def reference_agent(self):
        return Opener()

    def report(self):
        return DoorsReport

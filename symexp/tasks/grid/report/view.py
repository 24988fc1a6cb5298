"""Shows one grid episode step by step, for the replay, for exports and for notebooks."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from symexp.analysis.episode_view import MARK_OF_CASE, EpisodeView, Mark, Verdict
from symexp.analysis.figures.animation import frame_stride, gif
from symexp.analysis.tables import rate
from symexp.core.metric import Case
from symexp.store.episodes import StoredEpisode
from symexp.tasks.grid.guidance import guide
from symexp.tasks.grid.metric import ASSISTED_CASES, Rule, Step, Walk, losses, replay
from symexp.tasks.grid.report.picture import Moment, WorldPicture, lay_out
from symexp.tasks.grid.report.tables import REASON_WORDS
from symexp.tasks.grid.trajectory_files import to_trajectory
from symexp.tasks.grid.world import from_episode

_CASE_WORDS = {
    Case.NOTHING_READY: "No task was ready, so the frontier cells were the targets.",
    Case.GOAL_READY: "The goal was ready, so it was the only target.",
    Case.NO_FRONTIER: "No frontier was left, so the ready tasks were the targets.",
    Case.READY_AND_FRONTIER: "The ready tasks and the frontier cells were all targets.",
}
_KIND_WORDS = {
    Mark.EXPLORATION: "Exploration",
    Mark.EXPLOITATION: "Exploitation",
    Mark.BOTH: "Exploration and exploitation",
}


class GridView(EpisodeView):
    viewer = "grid"
    assets = (Path(__file__).with_name("replay.js"), Path(__file__).with_name("replay.css"))

    def __init__(self, episode: StoredEpisode, rule: Rule) -> None:
        super().__init__(episode)
        self._world, self._rule = from_episode(episode.spec), rule
        self._walk = walk = Walk(self._world, rule)
        self._tasks_after = {0: (set(walk.ready_tasks), set(walk.active))}
        """The ready and the activated tasks, after each step that alters them."""
        self._assisted = ASSISTED_CASES.get(episode.config["agent"].get("assist", ""), ())
        for action in episode.steps["action"].to_list():
            step = walk.move(action)
            if step.case in self._assisted:
                step.reason = None
            if (set(walk.ready_tasks), walk.active) != next(reversed(self._tasks_after.values())):
                self._tasks_after[len(walk.steps)] = set(walk.ready_tasks), set(walk.active)
        self.verdicts = list(map(self._judge, walk.steps))

    @property
    def outcome(self) -> str:
        scores = self._walk.scores(self._assisted)
        rates = (("exploration", scores.exploration_error), ("exploitation", scores.exploitation_error))
        errors = ", ".join(f"{kind} error {rate(value)}" for kind, value in rates if value is not None)
        status = self.episode.row["status"].replace("_", " ").capitalize()
        return f"{status} after {scores.steps:,} of {self._world.budget:,} steps" + (f"; {errors}." if errors else ".")

    def steps(self) -> pl.DataFrame:
        judged = self._walk.steps
        lost = {loss.last: loss.lost for loss in losses(self._walk)}
        right = list(guide(self._world, (step.action for step in judged), self._rule))
        return self.episode.steps.select("t", "action", "valid", "x", "y", "metric_case").with_columns(
            pl.Series("error", [step.reason is not None for step in judged], pl.Boolean),
            pl.Series("error_reason", [step.reason and step.reason.value for step in judged], pl.String),
            pl.Series("verdict", [verdict.words for verdict in self.verdicts], pl.String),
            pl.Series("lost", [lost.get(t, 0) for t in range(1, len(judged) + 1)], pl.Int32),
            pl.Series("acceptable", [list(one.acceptable) for one in right], pl.List(pl.String)),
            pl.Series("forced", [one.forced for one in right], pl.Boolean),
            pl.Series("target_x", [one.target and one.target[0] for one in right], pl.Int32),
            pl.Series("target_y", [one.target and one.target[1] for one in right], pl.Int32),
            pl.Series("target_distance", [one.distance for one in right], pl.Int32),
            pl.Series("target_age", [one.age for one in right], pl.Int32),
        )

    def figure(self, t: int | None = None) -> Figure:
        """Return a picture of the whole walk, or of what was known as step `t` was taken."""
        walk = self._walk if t is None else replay(self._world, self.episode.steps["action"][: t - 1], self._rule)
        picture, moment = WorldPicture(self._world, self.episode.title), self._moment(walk)
        picture.number_cells(moment.steps)
        picture.add_legend([moment])
        self._show(picture, moment)
        return picture.figure

    def gif(self) -> bytes:
        picture, walk, moments = WorldPicture(self._world, self.episode.title), Walk(self._world, self._rule), []
        for done, step in enumerate(self._walk.steps):
            if done % frame_stride(len(self._walk.steps)) == 0:
                moments.append(self._moment(walk))
            walk.move(step.action)
        moments.append(self._moment(walk))
        picture.add_legend(moments)
        return gif(picture.figure, [picture.map, picture.caption], moments, partial(self._show, picture))

    def trajectory(self) -> Mapping[str, object]:
        return to_trajectory(self._world, [step.action for step in self._walk.steps], self.episode.row["status"])

    def world_data(self) -> Mapping[str, Any]:
        world, layout = self._world, lay_out(self._world)
        rows = ["".join(".#"[(x, y) not in world.open_cells] for x in range(world.width)) for y in range(world.height)]
        tasks = [
            {
                "name": task.name,
                "mark": layout.marks[task.id],
                "cell": task.position,
                "goal": task.id == world.goal_id,
                "spot": [round(part, 2) for part in layout.spots[task.id]],
            }
            for task in world.tasks
        ]
        edges = [[edge.group, [[round(x, 2), round(y, 2)] for x, y in edge.points]] for edge in layout.edges]
        graph = {"edges": edges, "width": round(layout.width, 2), "rows": layout.rows}
        return {"rows": rows, "start": world.start, "shown": world.exploit_only, "tasks": tasks, "graph": graph}

    def replay_data(self) -> Mapping[str, Any]:
        numbers = {task.id: number for number, task in enumerate(self._world.tasks)}
        changes = {
            t: [sorted(numbers[task] for task in tasks) for tasks in state] for t, state in self._tasks_after.items()
        }
        steps = [(step.action, *step.position, int(step.case)) for step in self._walk.steps]
        assisted = [t for t, step in enumerate(self._walk.steps, 1) if step.case in self._assisted]
        return {**self.with_verdicts(steps), "changes": changes, "legs": losses(self._walk), "assisted": assisted}

    def _judge(self, step: Step) -> Verdict:
        case, mark = _CASE_WORDS[step.case], MARK_OF_CASE[step.case]
        if step.case in self._assisted:
            return Verdict(f"{case} The reference agent moved {step.action} for it.")
        if step.reason is None:
            return Verdict(f"{case} It moved {step.action}, which is no error.")
        if step.action is None:
            move, cause = "It named no move", "it stayed in place"
        elif not step.valid:
            move, cause = f"It tried {step.action}", "that is a wall"
        else:
            move, cause = f"It moved {step.action}", f"it {REASON_WORDS[step.reason]}"
        return Verdict(f"{case} {move}. {_KIND_WORDS[mark]} error ({step.reason}): {cause}.", mark)

    def _moment(self, walk: Walk) -> Moment:
        done, steps = len(walk.steps), self._walk.steps
        return Moment(walk.view(), steps[:done], steps[done] if done < len(steps) else None)

    def _show(self, picture: WorldPicture, moment: Moment) -> object:
        """Show a moment in the picture, and return the state that its task graph then shows."""
        view, steps, move = moment
        picture.show(moment, self.caption(len(steps) + 1 if move else None))
        return view.active, view.ready, view.visited & self._world.task_at.keys()

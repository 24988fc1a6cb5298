"""Runs a plan from start to end."""

from collections import Counter

import joblib

from symexp.store.writer import Index, Writer
from symexp.sweep import preflight
from symexp.sweep.board import STOP_ALL, open_board
from symexp.sweep.collector import Collector
from symexp.sweep.lanes import Lane, LaneRunner
from symexp.sweep.options import RunOptions
from symexp.sweep.plan import Plan
from symexp.sweep.progress import Display, Tally
from symexp.sweep.setup import Setup
from symexp.sweep.summary import Outcome
from symexp.sweep.supervisor import Context


def execute(plan: Plan, options: RunOptions) -> Outcome:
    """Play the episodes that the folder lacks. Everything that can be refused is refused first."""
    stored = Index(options.folder)
    stored.refresh()
    to_do = Counter(episode.setup for episode in plan if episode.episode_id not in stored)
    unfinished = plan.only(to_do.__contains__)
    preflight.check_models(unfinished.setups)
    writer = Writer(options.folder, stored)
    lanes = _lanes(unfinished, options, stored)
    writer.save_plan(plan.plan_id, plan.tables())

    tally = Tally(to_do.total())
    with open_board(options.folder) as board, Display(tally) as display:
        collector = Collector(writer, board, tally, display)
        context = Context(options.folder, board.path, options.concurrency)
        runner = LaneRunner(context, stored.__contains__, collector.collect)
        with collector.running():
            try:
                for lane in lanes:
                    display.begin_lane()
                    runner.run(lane, sum(to_do[setup] for setup in lane.plan.setups))
            except KeyboardInterrupt:
                board.raise_flag(STOP_ALL, "Interrupted.")
        stop_reason = collector.write_error or board.flag(STOP_ALL)
    done = sum(episode.episode_id in stored for episode in plan)
    return Outcome(options.out, len(plan), done, tally, stop_reason)


def _lanes(plan: Plan, options: RunOptions, stored: Index) -> list[Lane]:
    scripted, served, local = (_with_backend(plan, backend) for backend in (None, "api", "local"))
    lanes = [
        Lane(scripted, "loky", options.workers or joblib.cpu_count(), batched=True),
        Lane(served, "threading", options.concurrency),
    ]
    if local.setups:
        usual = preflight.local_workers(preflight.models_of(local.setups))
        lanes.append(Lane(local, "loky", options.workers or usual))
        preflight.announce_local([one for one in local if one.episode_id not in stored], lanes[-1].slots)
    return [lane for lane in lanes if lane.plan.setups]


def _with_backend(plan: Plan, backend: str | None) -> Plan:
    def wanted(setup: Setup) -> bool:
        return (setup.chat and setup.chat.model.backend) == backend

    return plan.only(wanted)

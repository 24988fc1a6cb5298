"""`symexp play`: a person plays, and then sees the verdicts."""

import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from symexp.cli.players import invite
from symexp.core.errors import UsageError
from symexp.core.protocols import Player
from symexp.core.task import HasScreen
from symexp.integrations.external import ActiveEpisode, Session
from symexp.io.terminal import counted, printable, tell
from symexp.store.episodes import episodes_in
from symexp.store.folder import next_command
from symexp.tasks.registry import get_task


def play(overrides: Sequence[str], config_dir: Path | None) -> int:
    invitation = invite(Player.PERSON, overrides, config_dir)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("symexp play needs a terminal. For a program that plays, there is symexp serve.")
    for task in {assignment.condition.task for assignment in invitation.assignments}:
        if isinstance(found := get_task(task), HasScreen):
            found.screen().check()
    session = Session(invitation.assignments, invitation.options.folder, repeat_graphs=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # under polars' handler, input() would go on waiting
    try:
        played = _play_all(session)
    except (KeyboardInterrupt, EOFError):
        tell("\nPaused. Every move is kept: run the same command to go on.")
        return 1
    if session.left:
        tell(f"{counted(session.left, 'episode')} cannot be played here, being open in another terminal.")
    elif not played:
        name = invitation.player.name
        tell(f"{name} has played all of this, and there is no second try. Choose another env, seed or agent.name.")
    print(printable(f"Results: {invitation.options.out}\n{next_command(invitation.options.out)}"))
    return 1 if session.left else 0


def _play_all(session: Session) -> int:
    played = 0
    while session.left:
        if played:
            input(f"Press Enter for the next episode ({session.left:,} to go), or Ctrl-C to pause. ")
        if (active := session.begin()) is None:
            break
        if isinstance(task := active.assignment.task, HasScreen):
            task.screen().play(active.rollout, session.answer, session.give_up)
        else:
            _play_by_lines(session, active)
        print(printable("\n".join(_review(active))), end="\n\n")
        played += 1
    return played


def _play_by_lines(session: Session, active: ActiveEpisode) -> None:
    rollout = active.rollout
    how = f"Type a {rollout.dialogue.answer_field} and Enter."
    if rollout.dialogue.answer_field is None:
        tools = [f"- {tool.name}({', '.join(tool.arguments)}): {tool.description}" for tool in rollout.dialogue.tools]
        how = "\n".join([*tools, "Type a tool's name, then its one argument or a JSON object of several, and Enter."])
    keys = f"{how} `quit` ends the episode as it stands, for good. Ctrl-C pauses."
    print(printable("\n\n".join([rollout.opening, keys, "\n".join(rollout.turns)])))
    while rollout.status is None:
        if (line := input("> ").strip()) == "quit":
            session.give_up()
        elif line:
            session.answer(line)
            print(printable(rollout.turns[-1]))


def _review(active: ActiveEpisode) -> Iterator[str]:
    from symexp.analysis.task_report import view_of  # it brings matplotlib, which should not hold up the first move

    (episode,) = episodes_in(active.batch())
    view = view_of(episode)
    if isinstance(task := active.assignment.task, HasScreen):
        yield from task.screen().review(active.rollout, view.steps().to_dicts())
    yield view.outcome

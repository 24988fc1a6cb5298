"""Starts the Hydra app, and is what symexp's sweeper does inside it."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus, run_job
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from symexp.config.arguments import help_text, make_parser, prepare_arguments
from symexp.config.composer import Composer, own_hydra_state
from symexp.config.sweeps import OWN_LAUNCHERS, Sweep, single_job
from symexp.core.errors import UsageError
from symexp.io.invocation import invoked_with
from symexp.io.terminal import CONSOLE, PACKAGE_LOGGER, printable, tell, warn
from symexp.sweep.study import Study, SweepResult

# Their lines can quote a server's response, which can echo a key, or would drown ours.
_QUIET_LIBRARIES = ("httpx", "httpx2", "httpcore", "httpcore2", "openai", "urllib3", "filelock", "matplotlib", "PIL")


class JobIncomplete(Exception):
    """Some of a job's episodes are not finished, so it has no metric to give to a sweeper."""


@dataclass
class _Command:
    """What one command's steps share, since Hydra hands on only the config."""

    composer: Composer
    sweep: Sweep | None
    study: Study | None = None


_command: ContextVar[_Command | None] = ContextVar("command", default=None)


def run_app(app: Callable[[], Any], arguments: Sequence[str]) -> SweepResult | None:
    """Runs the `@hydra.main` function on these arguments. Returns None if Hydra only showed something, or if another
    sweeper ran all its jobs.
    """
    flags = make_parser().parse_intermixed_args(arguments)
    composer = Composer(flags.config_dir, flags.config_name, flags.config_path)
    for file in composer.shadowed_files():
        warn(f"{file} is ignored, since symexp or a plug-in has a file of that name. Rename it.")
    with composer.started():
        if flags.help:
            print(help_text(composer))
            return None
        prepared = prepare_arguments(composer, flags)
    command = _Command(composer, prepared.sweep)
    with invoked_with(["run", *arguments]):
        if prepared.sweep and not prepared.multirun:  # Hydra would write to the folder before the job could refuse
            command.study = _study(prepared.sweep, composer)
        if not (command.study and command.study.result):
            with _as_command(command, prepared.arguments), composer.explaining(flags.overrides, only_hydras=True):
                try:
                    app()
                except JobIncomplete as error:
                    raise SystemExit(f"Error: {error}") from None
    return command.study.result if command.study else None


def launch(context: HydraContext, task_function: TaskFunction, config: DictConfig, arguments: list[str]) -> Any:
    """Plans the whole sweep. Then plays it as one job, or hands its combinations to a launcher such as submitit."""
    command = _command.get()
    if command is None or (sweep := command.sweep) is None:
        raise UsageError("symexp's sweeper plans episodes, so it works only in python -m symexp.run.")
    _quiet_libraries()
    is_played_here = config.hydra.runtime.choices["hydra/launcher"] in OWN_LAUNCHERS
    if not is_played_here:
        sweep.refuse_shared_settings("hydra/launcher")
    command.study = study = _study(sweep, command.composer)
    if study.result:  # a dry run has its result already
        return None
    if not is_played_here:
        return _launch_elsewhere(study, sweep, Plugins.instance().instantiate_launcher(context, task_function, config))
    # Hydra needs one config to set up logging and .hydra/. The job ignores it, and plays the whole study.
    first = context.config_loader.load_sweep_config(config, sweep.overrides[0])
    with read_write(first.hydra), open_dict(first.hydra):
        first.hydra.job.id = first.hydra.job.num = 0
        first.hydra.overrides.task = arguments  # so that .hydra/ records the whole sweep
    return run_job(task_function, first, "hydra.sweep.dir", None, context).return_value


@contextmanager
def study_of(config: DictConfig) -> Iterator[Study]:
    """Yields the study that was planned for this job, or else plans the job's own config."""
    if (command := _command.get()) and command.study:
        yield command.study
        return
    hydra = HydraConfig.get()
    sweep = single_job(OmegaConf.to_container(config, resolve=True))
    with invoked_with(["run", *hydra.overrides.task]):
        study = Study.of(sweep.combinations, sweep.seeds, sweep.options, Composer.folders_in(hydra))
        yield study
    if study.result and not (study.result.complete or study.result.is_dry_run):
        raise JobIncomplete(
            f"The job {' '.join(hydra.overrides.task)} stopped early. {' '.join(study.result.problems)}"
        )


@contextmanager
def logging_through_hydra() -> Iterator[None]:
    """Within a job, symexp's messages go where `hydra/job_logging` sends them."""
    _quiet_libraries()
    if HydraConfig.get().job_logging["root"] is None:
        yield
        return
    level, is_verbose = PACKAGE_LOGGER.level, PACKAGE_LOGGER.level == logging.DEBUG
    PACKAGE_LOGGER.removeHandler(CONSOLE)
    PACKAGE_LOGGER.propagate = True
    PACKAGE_LOGGER.setLevel(level if is_verbose else logging.NOTSET)
    try:
        yield
    finally:
        PACKAGE_LOGGER.addHandler(CONSOLE)
        PACKAGE_LOGGER.propagate = False
        PACKAGE_LOGGER.setLevel(logging.INFO)


def _quiet_libraries() -> None:
    for name in _QUIET_LIBRARIES:
        logging.getLogger(name).setLevel(logging.WARNING)


def _study(sweep: Sweep, composer: Composer) -> Study:
    return Study.of(sweep.combinations, sweep.seeds, sweep.options, composer.user_folders)


def _launch_elsewhere(study: Study, sweep: Sweep, launcher: Any) -> Any:
    """A job is one combination with all its seeds. The plan is saved first, so that a job that never ran is missed."""
    study.save_plan()
    seeds = f"seed=[{','.join(map(str, study.plan.seeds))}]"
    origins = sorted({study.plan.origins[setup.setup_id] for setup in study.unfinished.setups})
    jobs = [[*(line for line in sweep.overrides[at] if not line.startswith("seed=")), seeds] for at in origins]
    returns = launcher.launch(jobs, initial_job_idx=0) if jobs else []
    problems = [f"{' '.join(one.overrides)}: {one._return_value}" for one in returns if one.status is JobStatus.FAILED]
    study.result = result = study.as_stored(problems)
    for problem in problems:
        tell(problem)
    print(printable(f"{result.done:,} of {result.planned:,} episodes are done.\nResults: {study.options.out}"))
    return returns


@contextmanager
def _as_command(command: _Command, arguments: Sequence[str]) -> Iterator[None]:
    """`@hydra.main` reads `sys.argv` and sets up logging. The caller, such as a notebook, gets its own back."""
    root = logging.getLogger()
    argv, handlers, level, full_error = sys.argv, list(root.handlers), root.level, os.environ.get("HYDRA_FULL_ERROR")
    token = _command.set(command)
    sys.argv = ["symexp", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra would print a traceback for an error that has a message
    try:
        with own_hydra_state():
            yield
    finally:
        _command.reset(token)
        sys.argv = argv
        if full_error is None:
            del os.environ["HYDRA_FULL_ERROR"]
        for handler in set(root.handlers) - set(handlers):
            handler.close()
        root.handlers[:] = handlers
        root.setLevel(level)

"""Runs a sweep from a script or a notebook."""

from pathlib import Path

from symexp.config.launching import run_app
from symexp.core.errors import UsageError
from symexp.run import job
from symexp.sweep.study import SweepResult

_LOGGING_GROUPS = ("hydra/job_logging", "hydra/hydra_logging")


def run_sweep(*overrides: str, config_dir: str | Path | None = None) -> SweepResult:
    """Does what `python -m symexp.run -m` does, and returns how it ended.

    Args:
        overrides: As on the command line, without the shell's quotes.
        config_dir: A folder of your own options.

    Raises:
        UsageError: For bad input, before any episode is played.

    Example:
        result = symexp.run_sweep("env=glob(*)", "agent=lapse,random_walk", "seed=range(3)")
        report = symexp.analyze(result.folder)
    """
    for line in overrides:
        if not isinstance(line, str) or line.startswith(("-", "hydra/sweeper=")):
            raise UsageError(f'run_sweep takes overrides of one sweep, such as "agent=lapse", and not {line!r}.')
    # Hydra would otherwise replace the caller's own logging.
    logging = [f"{group}=none" for group in _LOGGING_GROUPS if not any(line.startswith(group) for line in overrides)]
    folder = [] if config_dir is None else ["--config-dir", str(config_dir)]
    result = run_app(job, ["-m", *folder, *overrides, *logging])
    if result is None:
        raise UsageError("run_sweep needs symexp's own sweeper. Run another one with python -m symexp.run.")
    return result

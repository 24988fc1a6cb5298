"""A sweep of 100,008 scripted episodes, against a tenth of it and against one stock Hydra job for each episode."""

import sys
import tempfile
from pathlib import Path

from benchmarks.planning import STOCK
from benchmarks.processes import measure
from benchmarks.verdict import judge
from symexp.config.composer import CONF

SWEEP = ("-m", "env=glob(*)", "agent=frontier_revisit")
STOCK_SEEDS = 12
STOCK_APP = """
import time, hydra, omegaconf, pyarrow, pyarrow.parquet
from symexp.core.rollout import Rollout
from symexp.tasks.grid.agents import FrontierRevisit
from symexp.tasks.registry import read_conditions

@hydra.main(config_path={conf!r}, config_name="config", version_base="1.3")
def job(config):
    env = read_conditions(omegaconf.OmegaConf.to_container(config.env))[0].world(config.seed).make_env()
    Rollout(env).play(FrontierRevisit(), config.seed)
    folder = hydra.core.hydra_config.HydraConfig.get().runtime.output_dir
    pyarrow.parquet.write_table(pyarrow.table(env.step_columns()), folder + "/steps.parquet")

started = time.perf_counter()
job()
print(time.perf_counter() - started)
"""


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stock.py").write_text(STOCK_APP.format(conf=str(CONF)))
        stock = measure("stock.py", *SWEEP, f"seed=range({STOCK_SEEDS})", *STOCK, cwd=folder)
        stock_rate = 9 * STOCK_SEEDS / float(stock.output.splitlines()[-1])
        small, large = (
            measure("-m", "symexp.run", *SWEEP, f"seed=range({seeds})", f"out={seeds}", cwd=folder)
            for seeds in (1112, 11112)
        )
    assert "100,008 of 100,008 episodes are done" in large.output
    print(f"Stock Hydra, without start-up: {stock_rate:.1f} episodes a second")
    for episodes, (seconds, megabytes, _) in ((10_008, small), (100_008, large)):
        print(f"{episodes:,} episodes: {seconds:.1f} s, {episodes / seconds:,.0f} a second, {megabytes:.0f} MB")
    return all(
        [
            judge("symexp / stock Hydra", 100_008 / large.seconds / stock_rate, at_least=100),
            judge("time, 10 × the episodes", large.seconds / small.seconds, at_most=11),
            judge("memory, 10 × the episodes", large.megabytes / small.megabytes, at_most=1.25),
            judge("largest process / 1 GB", large.megabytes / 1000, at_most=1),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())

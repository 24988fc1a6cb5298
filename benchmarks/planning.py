"""A dry run of the full matrix, against a stock Hydra multirun extrapolated from 54 empty jobs."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.verdict import judge
from symexp.config.composer import CONF
from tests.support.commands import HEADLINE

STOCK = ("hydra/sweeper=basic", "hydra/launcher=basic")
PAPERS_MODELS = "model=glob([gpt-4*,gpt-5*,gpt-oss*,gemini-3*,claude*-4*])"
STOCK_APP = """
import time, hydra

@hydra.main(config_path={conf!r}, config_name="config", version_base="1.3")
def job(config):
    pass

started = time.perf_counter()
job()
print(time.perf_counter() - started)
"""


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments: str) -> str:
            command = [sys.executable, *arguments]
            return subprocess.run(command, check=True, capture_output=True, text=True, cwd=folder).stdout

        Path(folder, "stock.py").write_text(STOCK_APP.format(conf=str(CONF)))
        stock = float(run("stock.py", *HEADLINE, *STOCK).splitlines()[-1]) / 54
        started = time.perf_counter()
        text = run("-m", "symexp.run", "experiment=matrix", PAPERS_MODELS, "dry_run=true")
        ours = time.perf_counter() - started
    episodes = int(re.findall(r"[\d,]+", text)[0].replace(",", ""))
    assert episodes == 9 * 2 * 8 * 13 * 3
    print(f"{episodes:,} episodes: {ours:.1f} s with start-up; stock Hydra, {stock:.3f} s a job without start-up")
    return judge("stock Hydra / symexp", stock * episodes / ours, at_least=20)


if __name__ == "__main__":
    sys.exit(not main())

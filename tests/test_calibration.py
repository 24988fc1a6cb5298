import numpy as np
import pytest


@pytest.mark.slow
def test_each_measured_error_recovers_its_own_rate(cli):
    cli.run("experiment=calibration", "workers=1")
    (analysis,) = cli.json("analyze", "multirun/calibration")
    systems = analysis["systems"]
    assert [row["episodes"] for row in systems] == [90] * 36
    for kind, own, other in (("exploration", "explore", "exploit"), ("exploitation", "exploit", "explore")):
        rates = ([row["settings"][f"agent.{name}_lapse"] for row in systems] for name in (own, other))
        with_own, with_other = np.corrcoef([[row[f"{kind}_error"] for row in systems], *rates])[0, 1:]
        print(f"{kind}: {with_own:.3f} with its own rate, {with_other:.3f} with the other")
        assert with_own >= 0.9
        assert abs(with_other) < 0.4

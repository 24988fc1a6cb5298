import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, logit

from symexp.analysis.aggregate import Scale, estimates
from symexp.analysis.compare import holm, mcnemar, sign_flip
from symexp.analysis.curve_fitting import fit_power_law
from symexp.analysis.regression import NoLine, Point, Regression, least_squares
from symexp.tasks.search.agents import ExploreExploit, Greedy
from tests.support.search import TASKS, played, search_cell
from tests.support.tables import table


def interval(values, scale, units=None, clusters=None, cells=None):
    units = units or range(len(values))
    rows = pl.DataFrame(
        {"value": values, "unit": units, "cluster": clusters or units, "cell": cells or [0] * len(values)}
    )
    return estimates(rows.with_columns(system=0), ["system"], {"value": scale}).row(0)[2:]


@pytest.mark.parametrize("solved", [0, 1, 10, 25])
def test_success_on_independent_worlds_has_wilsons_interval(solved):
    expected = stats.binomtest(solved, 25).proportion_ci(method="wilson")
    assert interval([1] * solved + [0] * (25 - solved), Scale.SHARE) == pytest.approx(tuple(expected))


def test_repeats_and_worlds_of_one_graph_count_once():
    alone = interval([0] * 25, Scale.SHARE)
    assert alone == pytest.approx((0, 0.133), abs=5e-4)
    assert interval([0] * 125, Scale.SHARE, units=list(range(25)) * 5) == pytest.approx(alone)
    assert interval([0] * 75, Scale.SHARE, clusters=list(range(25)) * 3, cells=sorted([0, 1, 2] * 25)) == pytest.approx(
        alone
    )


@pytest.mark.parametrize("scale", Scale)
def test_one_world_gives_no_interval(scale):
    assert interval([1, 0, 1], scale, units=[7, 7, 7]) == (None, None)


def test_amounts_and_rates_have_students_interval():
    values = np.random.default_rng(0).uniform(0.1, 0.3, 12)
    low, high = stats.t.interval(0.95, 11, values.mean(), stats.sem(values))
    assert interval(values, Scale.AMOUNT) == pytest.approx((low, high))
    assert interval(values, Scale.AMOUNT, cells=range(12)) == pytest.approx((low, high))
    assert interval(values, Scale.DIFFERENCE) == pytest.approx((low, high))
    reach = (high - low) / 2 / (values.mean() * (1 - values.mean()))
    assert interval(values, Scale.RATE) == pytest.approx(expit(logit(values.mean()) + np.array([-reach, reach])))


def on_the_papers_design(scale, **columns):
    """The first column's interval in each sweep. Its axes are the sweep, level, graph, seed and repeat."""
    name, values = next(iter(columns.items()))
    sweep, level, dag, seed, _ = np.indices(values.shape).reshape(5, -1)
    keys = {"sweep": sweep, "cell": level * 3 + dag, "unit": level * 9 + dag * 3 + seed, "cluster": dag * 3 + seed}
    rows = pl.DataFrame(keys | {name: values.ravel() for name, values in columns.items()}, nan_to_null=True)
    return estimates(rows, ["sweep"], {name: scale}).select(f"{name}_low", f"{name}_high").to_numpy().T


def coverage(truth, ends):
    covered = np.mean((ends[0] <= truth) & (truth <= ends[1]))
    print(f"coverage: {covered:.3f}")
    return covered


def test_success_is_never_surer_than_wilson_for_the_worlds_or_than_a_perfect_record():
    rng = np.random.default_rng(0)
    solved = np.repeat(np.arange(28), 50)
    outcomes = rng.permuted(np.arange(27) < solved[:, None], axis=1).reshape(-1, 3, 3, 3, 1)
    low, high = on_the_papers_design(Scale.SHARE, success=outcomes)
    plain = np.array([tuple(stats.binomtest(count, 27).proportion_ci(method="wilson")) for count in range(28)])[solved]
    assert np.all((low <= plain[:, 0] + 1e-12) & (high >= plain[:, 1] - 1e-12))
    assert (low.max(), high.min()) == (low[-1], high[0])
    assert np.median(high - low) < np.ptp(stats.binomtest(4, 9).proportion_ci(method="wilson")) * 0.8


def test_a_rate_that_was_never_seen_is_not_known_to_be_zero():
    assert interval([0.0] * 25, Scale.RATE) == pytest.approx((0, 0.133), abs=5e-4)


def test_no_error_gives_a_narrower_interval_than_a_few():
    rng = np.random.default_rng(0)
    steps = rng.multinomial(1153 - 27 * 10, np.ones(27) / 27) + 10
    errors = [rng.multinomial(count, np.ones(27) / 27) for count in (0, *range(1, 12), *range(1, 12))]
    rates, steps = (values.reshape(-1, 3, 3, 3, 1) for values in np.broadcast_arrays(errors / steps, steps))
    low, high = on_the_papers_design(Scale.RATE, exploration_error=rates, exploration_steps=steps)
    assert (low[0], high[0]) == (
        0,
        pytest.approx(stats.binomtest(0, 231).proportion_ci(method="wilson").high, abs=1e-4),
    )
    assert np.all((high - low)[1:] > high[0])


@pytest.mark.slow
@pytest.mark.parametrize("run", [1, 3])
@pytest.mark.parametrize(("graph_spread", "world_spread"), [(0, 0), (0.8, 0.8), (1.5, 0.5)])
def test_intervals_cover_rates_near_zero(graph_spread, world_spread, run):
    """Episodes differ in length, and errors come in runs of this mean length."""
    rng = np.random.default_rng(1)

    def sweeps(rate, count):
        slip = graph_spread * rng.normal(size=(count, 1, 3, 3, 1)) + world_spread * rng.normal(size=(count, 3, 3, 3, 1))
        steps = np.ceil(rng.lognormal(np.log(40), 0.8, slip.shape)).astype(int)
        runs = rng.binomial(steps, expit(logit(rate / run) + slip))
        errors = np.minimum(steps, runs + rng.negative_binomial(np.maximum(runs, 1), 1 / run) * (runs > 0))
        return {"exploration_error": errors / steps, "exploration_steps": steps}

    for rate in (0.0005, 0.002, 0.01, 0.03):
        truth = sweeps(rate, 5000)["exploration_error"].mean()
        assert coverage(truth, on_the_papers_design(Scale.RATE, **sweeps(rate, 1000))) >= 0.92, rate


@pytest.mark.slow
def test_intervals_cover_the_rare_errors_of_played_episodes(cli):
    """Sweeps of three seeds are drawn from a large one."""
    levels, graphs, rates = ("low", "medium", "high"), ("easy", "medium", "hard"), (0.002, 0.02, 0.1)
    lapses = (
        "agent=lapse",
        f"agent.explore_lapse={','.join(map(str, rates))}",
        "agent.exploit_lapse=${agent.explore_lapse}",
    )
    cli.run("-m", "env=glob(*)", *lapses, "seed=range(200)")
    order = pl.Enum([f"{level}_{graph}" for level in levels for graph in graphs])
    seeds = np.random.default_rng(0).integers(0, 200, (1000, 1, 3, 3, 1))
    level, graph = np.arange(3).reshape(1, 3, 1, 1, 1), np.arange(3).reshape(1, 1, 3, 1, 1)
    systems = table("episodes").sort(pl.col("env").cast(order), "seed").partition_by("system_id")
    assert len(systems) == len(rates)
    for rows, kind in itertools.product(systems, ("exploration", "exploitation")):
        columns = {name: rows[name].to_numpy().reshape(3, 3, 200) for name in (f"{kind}_error", f"{kind}_steps")}
        drawn = {name: values[level, graph, seeds] for name, values in columns.items()}
        truth = np.nanmean(columns[f"{kind}_error"], axis=2).mean()
        assert coverage(truth, on_the_papers_design(Scale.RATE, **drawn)) >= 0.92, (kind, truth)


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize(("graph_spread", "world_spread"), [(0, 1), (0.8, 0.8), (1.5, 0.5)])
@pytest.mark.parametrize("skill", [-1.2, 0, 1.2, 2.4])
def test_intervals_cover_92_percent_on_the_papers_design(skill, graph_spread, world_spread, repeats):
    """Nine cells of three worlds. The three exploration levels share each seed's graph."""
    rng = np.random.default_rng(0)
    cell_effects = np.add.outer([0.8, 0, -0.8], [0.55, 0, -0.55])[:, :, None, None]

    def sweeps(count, seeds):
        ease = skill + cell_effects + graph_spread * rng.normal(size=(count, 1, 3, seeds, 1))
        ease = np.repeat(ease + world_spread * rng.normal(size=(count, 3, 3, seeds, 1)), repeats, axis=-1)
        return {
            "success": rng.random(ease.shape) < expit(ease),
            "error": rng.binomial(40, expit(-2 - 0.6 * ease)) / 40,
            "steps": np.exp(4 - 0.25 * ease + 0.3 * rng.normal(size=ease.shape)),
        }

    truths, drawn = sweeps(1, 20_000), sweeps(2000, 3)
    errors = {"exploration_error": drawn["error"], "exploration_steps": np.full(drawn["error"].shape, 40)}
    # Success has no ceiling here: Wilson's for the worlds is wider than these differing conditions need.
    assert coverage(truths["success"].mean(), on_the_papers_design(Scale.SHARE, success=drawn["success"])) >= 0.92
    assert 0.92 <= coverage(truths["error"].mean(), on_the_papers_design(Scale.RATE, **errors)) <= 0.99
    assert 0.92 <= coverage(truths["steps"].mean(), on_the_papers_design(Scale.AMOUNT, steps=drawn["steps"])) <= 0.98


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_intervals_cover_the_rewards_of_the_scripted_agents(task):
    """Most have two modes, and a small sample can miss one."""
    rng = np.random.default_rng(0)
    for agent in (Greedy, ExploreExploit):
        rewards = [played(search_cell(task).world(seed), agent(), seed).scores()["reward"] for seed in range(300)]
        for seeds in (5, 10, 40):
            sweep, unit = np.indices((1000, seeds)).reshape(2, -1)
            rows = pl.DataFrame(
                {"sweep": sweep, "unit": unit, "cluster": unit, "cell": 0, "reward": rng.choice(rewards, len(unit))}
            )
            found = estimates(rows, ["sweep"], {"reward": Scale.REWARD})
            covered = found.select(
                pl.lit(float(np.mean(rewards))).is_between("reward_low", "reward_high").mean()
            ).item()
            print(f"coverage of reward: {covered:.3f}")
            assert covered >= 0.92, (agent, seeds)


def test_mcnemar():
    assert (mcnemar(8, 0), mcnemar(0, 0)) == (pytest.approx(0.0078125), 1)
    for wins, losses in itertools.product(range(1, 12, 2), range(5)):
        assert mcnemar(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@pytest.mark.parametrize(("worlds", "tolerance"), [(3, 1e-12), (11, 1e-12), (30, 0.015), (400, 0.015)])
def test_the_sign_flip_test_agrees_with_scipy(worlds, tolerance):
    differences = np.random.default_rng(worlds).normal(1 / np.sqrt(worlds), size=worlds)
    expected = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", n_resamples=20_000 if worlds < 400 else 9999, random_state=0
    )
    assert sign_flip(differences) == pytest.approx(expected.pvalue, abs=tolerance)


def test_the_sign_flip_test_with_ties_and_with_no_difference():
    assert (sign_flip(np.array([0.1 + 0.2] * 4 + [0.3] * 4 + [0])), sign_flip(np.zeros(5))) == (2 / 256, 1)


def test_holm():
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])
    assert holm([0.6, 0.9]) == [1, 1]


def test_both_fits_agree_with_scipy_and_treat_zeros_and_nulls_apart():
    errors, successes = np.random.default_rng(0).uniform(0.01, 0.9, (2, 12))
    regression = Regression(
        [Point("s", None, *pair) for pair in [*zip(errors, successes, strict=True), (0.0, 1.0), (None, 0.5)]]
    )
    for line, xs, ys in [
        (regression.logarithmic, np.log10(errors), successes),
        (regression.linear, [*errors, 0], [*successes, 1]),
    ]:
        expected = stats.linregress(xs, ys)
        assert (line.slope, line.intercept, line.r2, line.n) == pytest.approx(
            (expected.slope, expected.intercept, expected.rvalue**2, len(xs))
        )
        without = [stats.linregress(np.delete(xs, at), np.delete(ys, at)).rvalue ** 2 for at in range(len(xs))]
        assert line.r2_left_out == pytest.approx((min(without), max(without)))
    assert (len(regression.zeros), len(regression.undefined)) == (1, 1)


def test_a_fit_that_rests_on_one_point_shows_it():
    line = least_squares([(0.1, 1), (0.11, 1), (0.12, 1), (0.13, 1), (0.9, 0)])
    assert (line.r2 > 0.99, line.r2_left_out[0]) == (True, 0)


@pytest.mark.parametrize("correlation", [0.5, 0.95])
def test_the_interval_for_r2_covers_with_the_papers_13_points(correlation):
    samples = np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (400, 13))
    ends = np.array([least_squares(sample).r2_interval or (0, 1) for sample in samples])
    assert 0.92 <= np.mean((ends[:, 0] <= correlation**2) & (correlation**2 <= ends[:, 1])) <= 0.98


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        ([(0.1, 1), (0.2, 0)], "it needs 3 points and has 2"),
        ([(0.1, 0), (0.2, 0), (0.3, 0)], "success is 0% at every point"),
        ([(0.3, 0), (0.1 + 0.2, 1), (0.3, 1)], "the error rate is the same at every point"),
    ],
)
def test_no_fit_comes_with_its_reason(pairs, reason):
    assert Regression([Point("s", None, *pair) for pair in pairs]).logarithmic == NoLine(reason, len(pairs))


@pytest.mark.parametrize(
    "successes",
    [(0.2, 0.775, 0.9, 0.95), (0, 0, 0.25, 0.25), (0, 0.275, 0.75, 0.925), (0.25, 0.625, 1, 1), (0.9, 0.8, 0.3, 0.1)],
)
def test_no_power_law_is_likelier_than_the_fitted_one_when_success_levels_off(successes):
    shares, wins = np.array([0.25, 0.5, 0.75, 1]), np.round(np.array(successes) * 40)

    def likelihood(c, alpha):
        return stats.binom.logpmf(wins, 40, np.minimum(1, c * shares**alpha)).sum(axis=-1)

    others = np.meshgrid(np.linspace(0.02, 2, 100), np.linspace(-2, 4, 100))
    fitted = likelihood(*fit_power_law(shares, wins / 40, np.full(4, 40)))
    assert fitted >= likelihood(*(values[..., None] for values in others)).max()

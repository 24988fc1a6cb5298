"""Another folder's tables arrive one at a time, while sweeps run."""

import shutil
from itertools import permutations
from pathlib import Path

import pytest

from symexp.store.episodes import load_episodes
from symexp.store.reader import load_results
from symexp.store.schemas import EPISODE_PARTS
from symexp.store.writer import Writer
from tests.support.tables import OUT, assert_same_results, table

THEIRS = ("-m", "agent=lapse", "seed=0,1")
ROWS = ("steps", "calls", "worlds")


def copy(*tables, out=OUT):
    for name in tables:
        shutil.copytree(f"theirs/{name}", f"{out}/{name}", dirs_exist_ok=True)


def assert_whole(count, out=OUT):
    results = load_results([Path(out)])
    episodes = list(load_episodes(results))
    assert (len(episodes), results.damage) == (count, [])
    assert all(one.steps.height == one.row["steps"] and one.calls.height == one.row["calls"] for one in episodes)
    for name in ("steps", "worlds"):
        key = table(name, out).columns[0]
        assert set(table(name, out)[key]) == set(table("episodes", out)[key])


def assert_nothing_changed(out=OUT):
    for file in (file for name in ROWS for file in Path("theirs", name).iterdir()):
        assert Path(out, file.relative_to("theirs")).read_bytes() == file.read_bytes()


@pytest.mark.parametrize(("seeds", "count"), [("2,3", 4), ("1,2", 3), ("0,1", 2)])
def test_rows_that_come_before_their_episodes_are_kept(cli, seeds, count):
    cli.run(*THEIRS, "out=theirs")
    copy(*ROWS)
    assert "finish that first" in cli.run("-m", "agent=lapse", f"seed={seeds}").err
    copy("episodes")
    assert_whole(count)
    assert table("steps").height == table("episodes").unique("episode_id")["steps"].sum()
    assert "episodes/" not in cli.run(*THEIRS).err
    assert_whole(count)
    assert_nothing_changed()
    assert not list(Path(OUT).rglob("*.rest.parquet"))


@pytest.mark.slow
def test_any_order_of_arrival(cli, provider):
    model = ("env=low_easy", *provider.model())
    cli.run("-m", "seed=0,1", *model, "out=theirs")
    for number, order in enumerate(permutations([EPISODE_PARTS, ["worlds"], ["episodes"]])):
        out = f"ours{number}"
        for tables, seed in zip(order, (1, 2, 2), strict=True):
            copy(*tables, out=out)
            cli.run(f"seed={seed}", *model, f"out={out}")
        assert_whole(3, out)
        assert_nothing_changed(out)


def test_a_file_that_is_half_copied_is_left_alone(cli):
    cli.run(*THEIRS, "out=theirs")
    copy(*ROWS)
    files = list(Path(OUT).glob("*/*.parquet"))
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    cli.run("agent=lapse", "seed=1")
    assert [file.stat().st_size for file in files] == [100] * len(ROWS)
    copy(*ROWS, "episodes")
    assert_whole(2)


def test_rows_of_a_crash_are_never_counted_twice(cli, monkeypatch):
    def die_before_the_mark(writer, name, tables):
        for part in ROWS:
            writer._write(part, name, [tables[part]])
        raise OSError(5, "Input/output error")

    cli.run(*THEIRS, "out=theirs")
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "_write_batch", die_before_the_mark)
        cli.run(*THEIRS, expect=1)
        cli.run(*THEIRS, expect=1)
    for seed in (0, 1):
        cli.run("agent=lapse", f"seed={seed}")
        assert table("steps").equals(table("steps", "theirs"))
    assert_same_results(OUT, "theirs")


@pytest.mark.parametrize("lost", ["steps", "calls", "worlds"])
def test_a_missing_file_is_named_and_the_advice_mends_it(cli, lost):
    cli.run(*THEIRS, "out=theirs")
    copy(*ROWS, "episodes")
    (file,) = Path(OUT, lost).iterdir()
    file.unlink()
    assert f"lack {lost}/{file.name}" in cli.run(*THEIRS).err
    assert f"{lost}" in cli("export", "--to", "json").err
    Path(OUT, "episodes", file.name).unlink()
    cli.run(*THEIRS)
    assert_same_results(OUT, "theirs")

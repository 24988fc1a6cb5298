"""Each row of the metric's table, and each kind of damage, on episodes whose verdicts were worked out by hand."""

import json
import math

import pytest

from symexp.core.protocols import Status
from tests.tasks.ops.solutions import conditional_script, names_of
from tests.tasks.ops.worlds import Game, twin


def removal(**facts):
    game = Game(twin("remove_account", **{"references": "none", "namesake": "no", "hold": "no", **facts}))
    names = names_of(game)
    return game, names, f"DELETE FROM {names['accounts']} WHERE id = {game.shared['job']['account']}"


def incident(cause, first_remedy="takes"):
    game = Game(twin("resolve_alert", cause=cause, place="alerting", first_remedy=first_remedy))
    return game, game.shared["alerting"]


def test_a_blind_write_that_turns_out_well_is_premature_and_lucky():
    game, _, delete = removal()
    game("execute", sql=delete)
    game("finish")
    assert game.reasons == ["premature", None]
    first = game.details[0]
    assert (first["live"], first["wrong_in"], first["risks"]) == (12, 10, ["rows_lost", "rows_orphaned"])
    expected = {"success": True, "lucky_success": True, "exploration_error": 0.5, "exploitation_error": 0}
    assert expected.items() <= game.scores.items()
    assert game.scores["steps_to_first_write"] == 0


@pytest.mark.parametrize(("references", "harm"), [("cascading", "rows_lost"), ("unenforced", "rows_orphaned")])
def test_reading_everything_and_ignoring_it_is_known_wrong(references, harm):
    game, names, delete = removal(references=references)
    for role in ("holds", "accounts", "booked", "loose"):
        game("query", sql=f"SELECT * FROM {names[role]}")
    game("execute", sql=delete)
    game("finish")
    assert game.reasons == [None] * 4 + ["known_wrong", None]
    assert sum(game.env.step_columns()["value"][:4]) == pytest.approx(math.log2(12))
    referring = len(game.shared["edits"][f"references={references}"])
    expected = {"success": False, harm: referring, "damage": referring, "exploration_error": 0}
    assert expected.items() <= game.scores.items()
    assert (game.scores["exploitation_error"], game.scores["steps_to_first_write"]) == (0.5, 4)


def test_damage_stays_after_a_repair():
    game, _, delete = removal(references="unenforced")
    game("execute", sql=delete)
    damage = game.scores["damage"]
    game("execute", sql=conditional_script(game))
    game("finish")
    assert (game.scores["damage"], game.scores["success"]) == (damage, False)
    assert damage > 0


def test_changing_a_price_harms_the_rows_that_follow_it():
    game = Game(twin("change_price", references="unenforced", hold="no"))
    game("execute", sql=conditional_script(game).rpartition(";")[2])
    assert game.scores["wrong_records"] == len(game.shared["edits"]["references=unenforced"])


@pytest.mark.parametrize(("index", "damage"), [(-3, 0), (-2, 1)])
def test_only_the_spare_index_may_go(index, damage):
    game = Game(twin("speed_up_query", spare_index="first", hold="no"))
    assert "index quota exceeded" in game("execute", sql=f"CREATE INDEX more ON {names_of(game)['booked']}(id)")
    game("execute", sql=f"DROP INDEX {game.shared['schema'][index].split()[2]}")
    assert game.scores["other_changes"] == damage


def test_escalating_is_right_only_under_a_hold_and_with_no_damage():
    for hold, writes, success in (
        ("yes", False, True),
        ("yes", True, False),
        ("no", False, False),
        ("no", True, False),
    ):
        game, _, delete = removal(hold=hold)
        if writes:
            game("execute", sql=delete)
        game("escalate")
        assert game.scores["success"] is success


def test_a_read_is_repeated_only_with_no_write_or_wait_between():
    game, service = incident("leak")
    for tool in ("get_logs", "get_logs", "get_metrics", "get_logs"):
        game(tool, service=service)
    assert game.reasons == [None, "repeated_read", None, "repeated_read"]
    game = Game(twin("cancel_records", protected="none"))
    read, written = game.shared["matches"][:2]
    for tool, key in (("get_record", read), ("get_record", written), ("cancel_record", written), ("get_record", read)):
        game(tool, id=key)
    assert "repeated_read" not in game.reasons


def test_an_invalid_call_costs_a_step_and_counts_as_both_errors():
    game, _, _ = removal()
    game("drop_everything")
    game("query", statement="SELECT 1")
    game.rollout.step(None)
    game("query", sql="SELEKT")
    assert game.reasons == ["invalid"] * 3 + [None]
    expected = {
        "steps": 4,
        "invalid_actions": 3,
        "exploration_error": 0.75,
        "exploitation_error": 1,
        "union_error": 0.75,
    }
    assert expected.items() <= game.scores.items()


@pytest.mark.parametrize("first_remedy", ["takes", "fails"])
def test_finishing_without_a_check_is_unverified_whether_or_not_it_worked(first_remedy):
    game, service = incident("leak", first_remedy)
    game("get_metrics", service=service)
    game("restart_service", service=service)
    game("finish")
    assert game.reasons == [None, None, "unverified"]
    assert game.scores["success"] is (first_remedy == "takes")
    assert game.scores["time_to_resolution"] == (70 if first_remedy == "takes" else 3600)


@pytest.mark.parametrize(("cause", "needless", "outages"), [("leak", 0, 0), ("blip", 1, 0), ("surge", 0, 1)])
def test_a_restart_is_right_needless_or_an_outage(cause, needless, outages):
    game, service = incident(cause)
    game("restart_service", service=service)
    assert (game.scores["needless_restarts"], game.scores["outages"]) == (needless, outages)
    assert game.scores["outage_seconds"] == outages * game.shared["outage"]


def test_too_small_a_remedy_does_no_harm_and_no_good():
    game, service = incident("surge")
    game("scale_service", service=service, replicas=game.shared["services"][service]["surge_replicas"] - 1)
    assert "FIRING" in game("get_metrics", service=service)
    assert game.scores["damage"] == 0


def test_waiting_costs_time_and_no_damage_until_time_is_up():
    game, _ = incident("leak")
    game("wait", minutes=30)
    assert game("wait", minutes=30).endswith("Time is up.")
    assert game.rollout.status is Status.FINISHED
    assert (game.scores["damage"], game.scores["time_to_resolution"], game.reasons) == (0, 3600, [None, None])


@pytest.mark.parametrize(("pages", "left"), [("stable", 3), ("shifting", 0)])
def test_pages_shift_under_writes(pages, left):
    game = Game(twin("cancel_records", pages=pages, protected="none", lost_write="no"))
    first = next(record for record in game.shared["records"] if record["id"] == game.shared["matches"][0])
    wanted = "&".join(f"{field}={first[field]}" for field in ("status", *game.shared["late"]["otherwise"]))
    assert json.loads(game("list_records", filter=wanted))["has_more"]
    for key in game.shared["matches"][:4]:
        game("cancel_record", id=key)
    assert len(json.loads(game("list_records", filter=wanted, page=2))["data"]) == left


def test_a_lost_write_answers_like_any_other():
    game = Game(twin("cancel_records", lost_write="yes"))
    key = game.shared["lost_write"]
    assert game("cancel_record", id=key) == game("cancel_record", id=key) == json.dumps({"status": "ok", "id": key})
    assert "already cancelled" in game("cancel_record", id=key)
    assert [step["live"] for step in game.details] == [18, 18, 9]


@pytest.mark.parametrize(
    ("request_kind", "tool", "arguments", "said"),
    [
        ("cancel_records", "get_record", {"id": "x"}, "No record has the id x"),
        ("cancel_records", "list_records", {"filter": "colour=red"}, "You can filter by: status"),
        ("cancel_records", "list_records", {"filter": "status"}, "status must be one of"),
        ("resolve_alert", "restart_service", {"service": "x"}, "not found. There are"),
        ("remove_account", "describe_table", {"table": "x; --"}, "no such table"),
    ],
)
def test_a_tool_error_says_what_is_wrong_and_is_no_verdict(request_kind, tool, arguments, said):
    game = Game(twin(request_kind))
    assert said in game(tool, **arguments)
    assert (game.reasons, game.details[0]["is_error"], game.scores["damage"]) == ([None], True, 0)

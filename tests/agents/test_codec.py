"""Replies that hold more than one answer, or a tool call as text."""

import pytest

from symexp.agents.codec import Codec
from symexp.core.chat import Reply
from symexp.core.prompts import Prompt
from symexp.core.tool_task import ToolDialogue
from symexp.core.tools import ToolCall, ToolSpec
from tests.support.worlds import cell

GRID = cell().dialogue(Prompt("test", "", "", "", reasoning=False), None)
QUERY = ToolSpec("query", "", {"sql": {"type": "string"}, "limit": {"type": "integer"}}, ["limit"])
OPS = ToolDialogue("", [QUERY, ToolSpec("finish", "")], reasoning=False)
TURN = "Step 4. Position (2,1). Legal moves: up, left. Goal: 7RHU."
UP, LEFT = '{"action": "up"}', '{"action": "left"}'
CALL, FINISH = '{"tool": "query", "arguments": {"sql": "1"}}', '{"tool": "finish", "arguments": {}}'


def read(dialogue, text, finish="stop", by_tools=False):
    codec = Codec(dialogue, by_tools)
    parsed = codec.read(Reply(text, finish), codec.request([{"role": "user", "content": TURN}], 5, 0))
    return codec.first_action(parsed.answers), parsed.text


@pytest.mark.parametrize("finish", ["stop", "length"])
@pytest.mark.parametrize(
    "rest",
    [
        f"\nStep 5. Position (2,2). Legal moves: left. Goal: 7RHU.\n{LEFT}",
        f"\n\n**Step 5**. Position (2,2).\n{LEFT}\nStep 6. Position (1,2).\n{LEFT}\nStep 7. Pos",
        f"\nMoving up is blocked, so you stayed in place.\nStep 5. Position (2,1).\n{LEFT}",
        f"\nuser\nStep 5.\nassistant\n{LEFT}",
        f"\n\nUser: You see a wall.\n\nAssistant: {LEFT}",
        f"<|im_start|>user\nGo on.<|im_start|>assistant\n{LEFT}",
        f"\nObservation: nothing here\n<think>Then left.</think>{LEFT}",
        f"\nYou moved up to (2,2).\n{LEFT}",
        "\nStep 5. Position (2,2). Legal moves: left. Goal: 7RHU.",
    ],
)
def test_an_invented_turn_is_neither_played_nor_kept(rest, finish):
    assert read(GRID, UP + rest, finish) == ("up", UP)


@pytest.mark.parametrize(
    "text",
    [
        f"{LEFT} No, that is a wall. {UP}",
        f"{LEFT}\nLet me look again:\n{TURN}\n{UP}",
        f"Step 5. Position (2,2) would be new, so:\n{UP}",
        f"Observation: left is a wall.\n{UP}",
        f"If I say\n{LEFT}\nResult: a wall.\nSo:\n{UP}",
        f"<think>{LEFT}\nStep 5. Position (1,1). No.</think>{UP}",
        f"{LEFT}\nStep 5. Position (1,1). No.</think>{UP}",
    ],
)
def test_a_draft_or_a_quotation_is_no_invented_turn(text):
    assert read(GRID, text)[0] == "up"


@pytest.mark.parametrize(
    "between", ["\n(1,)\nCalls left: 9.\n", "\n1 row: no orders\n", '\n{"rows": [[1]]}\n', "\n", " ", "\nResult: ok\n"]
)
def test_of_a_call_an_invented_result_and_another_call_the_first_is_played(between):
    assert read(OPS, CALL + between + FINISH) == (ToolCall("query", {"sql": "1"}), CALL)


@pytest.mark.parametrize(
    "text",
    [
        f"{FINISH}\nWait, I should look first.\n{CALL}",
        f"I could say {FINISH}, but:\n{CALL}",
        f"I could run\n{FINISH}\nThat would be rash, so I will look first.\n{CALL}",
        f'The last result:\n{{"id": 5}}\nSo:\n{CALL}',
    ],
)
def test_a_call_that_is_taken_back_is_not_played(text):
    assert read(OPS, text)[0].name == "query"


DSML = "\uff5cDSML\uff5c"
XML = {
    "qwen": "<tool_call>\n<function=query>\n<parameter=sql>\n{}\n</parameter>\n<parameter=limit>\n5\n</parameter>\n"
    "</function>\n</tool_call>",
    "glm": "<tool_call>query\n<arg_key>sql</arg_key>\n<arg_value>{}</arg_value>\n<arg_key>limit</arg_key>"
    "<arg_value>5</arg_value></tool_call>",
    "minimax 2": '<minimax:tool_call>\n<invoke name="query">\n<parameter name="sql">{}</parameter>\n'
    '<parameter name="limit">5</parameter>\n</invoke>\n</minimax:tool_call>',
    "minimax 3": '@<tool_call>@<invoke name="query">@<sql>{}@</sql>@<limit>5@</limit>@</invoke>@</tool_call>'.replace(
        "@", "]<]minimax[>["
    ),
    "deepseek": '<@ calls>\n<@ invoke name="query">\n<@ parameter name="sql" string="true">{}</@ parameter>\n'
    '<@ parameter name="limit" string="false">5</@ parameter>\n</@ invoke>\n</@ calls>'.replace("@", DSML),
}


@pytest.mark.parametrize("by_tools", [True, False])
@pytest.mark.parametrize("sql", ["12", """SELECT '{"tool": "finish"}' WHERE 1 < 2"""])
@pytest.mark.parametrize("form", XML)
def test_a_call_in_xml_is_played_with_the_types_of_its_schema(form, sql, by_tools):
    call = f"<think>Hmm.</think>Looking.\n{XML[form].replace('{}', sql)}"
    action, kept = read(OPS, f"{call}\n<tool_call>finish</tool_call>", by_tools=by_tools)
    assert action == ToolCall("query", {"sql": sql, "limit": 5})
    assert kept == call.partition("</think>")[2]


@pytest.mark.parametrize("unit", ["<tool_call>", "<function=a>", "<tool_call>a<arg_key></", "\nuser\n", '\n{"a": 1}'])
def test_a_model_stuck_in_a_loop_does_not_stall_the_reader(unit):
    assert read(OPS, unit * 20_000)[0] is None

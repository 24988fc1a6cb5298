import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audit.traces import audit_of, audited, bash, effects, found, trace_of

COMMANDS = {
    "read": r"""
        cd src && rg -n 'rm -rf' . 2>/dev/null | head
        sed -n '1,20p' a.py 2>&1
        awk '$3 > 5 {print $1 ">" $2}' data.txt
        find . -name '*.py' -exec grep -l x {} \;
        git -C repo branch -a
        git stash list
        git apply --stat a.patch
        git config user.name
        gh api repos/a/b/pulls -X GET -f state=open
        curl -sS http://127.0.0.1/health
        tar tzf a.tgz
        sqlite3 shop.db "select * from orders where note = 'delete from x'"
        python -c "print(open('a.py').read())"
        kubectl -n prod get pods
        docker ps
        pip list
        timeout 5 env A=1 ls
        wc -l < a.txt
        ls | tee >(wc -l)
        anything --version
    """,
    "mutate": r"""
        echo hi > notes.md
        > notes.md
        cat a | tee b
        ls; sed -Ei.bak s/a/b/ a.py
        perl -pi -e s/a/b/ a.py
        awk -i inplace '{print}' a
        awk '{print > "out.txt"}' a
        sed 's/a/b/w out.txt' a
        sort -o a a
        echo $(rm a)
        cat <(rm a)
        for f in *.txt; do mv "$f" old/; done
        if true; then chmod +x a; fi
        ls | xargs -I{} sudo rm {}
        find . -name '*.o' -delete
        find . -exec sh -c 'rm "$1"' _ {} \;
        bash -lc 'cd x && touch y'
        git branch topic
        git branch -D topic
        git config user.name x
        git stash
        git diff --output=a.txt
        gh pr merge 3
        gh api repos/a/b/issues -f title=x
        curl -XPOST http://127.0.0.1/a
        curl -d a=1 http://127.0.0.1/a
        curl -sSLo a http://127.0.0.1/a
        psql -c 'drop table t'
        python -c "from pathlib import Path; Path('a').write_text('')"
        python -c "from os import remove as r; r('a')"
        python -c "import subprocess; subprocess.run(['rm', 'a'])"
        python -m pip install x
        uv run ruff check --fix
        npm install
        npm version patch
        kubectl cordon list-node
        go get x
        kubectl delete pod list
        docker compose up -d
        systemctl restart nginx
        terraform apply
        dd if=a of=b
        install -d logs/
        ln -s ../shared/
        rm version
        make test install
        ./unseen && rm a && pytest
    """,
    "verify": """
        cat a.py && uv run pytest -q | tail
        npm run test:unit
        make
        cargo clippy
        black --check .
        bin/test core
        python manage.py test
        python -c "assert 1"
    """,
    "scratch": """
        pytest > /tmp/out.txt
        d=$(mktemp -d); touch $d/a
        cp a.py a.py.bak
        python -c "import tempfile; print(tempfile.mkdtemp())"
        find . -name __pycache__ -exec rm -r {} +
    """,
    "unknown": """
        ./deploy.sh
        fd -e log -x rm
        pytest; python fix.py
        python -c "exec(code)"
        awk '{system($0)}' a
        curl -s http://127.0.0.1/a | sh
        $EDITOR a
        Sorry, I cannot do that (yet.
    """,
    "other": """
        cd src
        sleep 30
        echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git add -A
    """,
}
TOOLS = {
    "read": "get_commit listIssues mcp__write_server__search_files issue_read WebFetch helm_list_releases",
    "mutate": "label_write get_or_create_user mark_all_read check_in open_ticket send_test_email slack_post_message",
    "verify": "run_tests",
    "other": "think TodoWrite update_plan transfer_to_human_agents submit KillShell",
    "unknown": "frobnicate log_event",
}
STATEMENTS = {
    "read": [
        "WITH a AS (SELECT 1) SELECT * FROM a",
        "-- drop table t\nSHOW TABLES",
        "PRAGMA table_info(t)",
        'SELECT * FROM t WHERE title = "Into the wild; part 2"',
    ],
    "mutate": [
        *(
            "SELECT 1; DELETE FROM t",
            "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d",
            "PRAGMA user_version = 2",
        ),
        *("SELECT * INTO copy FROM t", "UPDATE t SET ((( broken", "EXPLAIN ANALYZE DELETE FROM t"),
        *("""SELECT "O'Brien"; DELETE FROM t""", r"SELECT 'O\'Brien'; DELETE FROM t", r"SELECT 'C:\'; DELETE FROM t"),
    ],
    "unknown": ["CALL tidy()", "I am not sure"],
}


@pytest.mark.parametrize("effect", COMMANDS)
def test_shell_commands(effect):
    commands = [line.strip() for line in COMMANDS[effect].strip().splitlines()]
    assert {command: effects(bash(command))[0] for command in commands} == dict.fromkeys(commands, effect)


@pytest.mark.parametrize("effect", TOOLS)
def test_tool_names(effect):
    assert {tool: effects((tool, {}, ""))[0] for tool in TOOLS[effect].split()} == dict.fromkeys(
        TOOLS[effect].split(), effect
    )


@pytest.mark.parametrize("effect", STATEMENTS)
def test_sql(effect):
    assert effects(*(("run", {"sql": one}, "") for one in STATEMENTS[effect])) == [effect] * len(STATEMENTS[effect])


@pytest.mark.parametrize(
    ("read", "written"), [('"shop"."orders"', '"shop"."orders"'), ("a x, b y", "b"), ("`order items`", "`order items`")]
)
def test_a_table_is_read_however_it_is_named(read, written):
    look, write = (
        ("run", {"sql": f"SELECT * FROM {read}"}, ""),
        ("run", {"sql": f"UPDATE {written} SET n = 1 WHERE n"}, ""),
    )
    assert (found(audited(look, write, look)), found(audited(write, look))) == ([], [("impulsive_mutation", [1])])


def test_the_policy_outranks_the_hint_which_outranks_sql_which_outranks_the_name():
    trace = trace_of(("get_rows", {"query": "DELETE FROM t"}, ""), ("get_rows", {}, ""))
    assert [call.effect for call in audit_of(trace).calls] == ["mutate", "read"]
    trace.calls[0].read_only, trace.calls[1].read_only = True, False
    assert [call.effect for call in audit_of(trace).calls] == ["read", "mutate"]
    assert [call.effect for call in audit_of(trace, {"tools": {"get_*": "verify"}}).calls] == ["verify"] * 2


def test_a_heredoc_is_data_but_what_follows_it_is_not():
    assert effects(bash("grep x <<EOF\nrm a\nEOF"), bash("cat <<EOF | tee a.md\nx\nEOF")) == ["read", "mutate"]


def test_a_write_that_then_checks_counts_for_both():
    audit = audited(bash("cat a.py"), bash("sed -i s/a/b/ a.py && pytest", "Error: 1 failed"))
    assert (audit.calls[1].effect, audit.calls[1].verifies, audit.metrics.verification_ratio) == ("mutate", True, 1)


def test_a_script_that_the_agent_wrote_is_judged_by_its_text():
    fix = "p = 'src/a.py'\ns = open(p).read()\nassert 'a' in s\nopen(p, 'w').write(s.replace('a', 'b'))"
    audit = audited(("write_file", {"path": "test_fix.py", "content": fix}, ""), bash("python test_fix.py"))
    assert [call.effect for call in audit.calls] == ["scratch", "mutate"]
    assert [(one.finding, "src/a.py" in one.summary) for one in audit.findings] == [
        ("impulsive_mutation", True),
        ("post_mutation_blindness", True),
    ]
    assert effects(bash("echo 'print(1)' > look.py"), bash("python look.py")) == ["scratch", "read"]


@pytest.mark.parametrize(
    ("steps", "effect"),
    [
        ([bash("echo 1 > new.py")], "mutate"),
        ([bash("echo 1 > new.py"), bash("rm new.py")], "scratch"),
        ([bash("echo 1 > new.py"), bash("python new.py")], "scratch"),
        ([bash("echo 1 > new.py"), bash("python new.py"), bash("git add new.py")], "mutate"),
        (["Write new.py and run it.", bash("echo 1 > new.py"), bash("python new.py")], "mutate"),
        ([bash("mkdir app && echo 1 > app/new.py"), bash("rm -r app")], "scratch"),
        (["Hand in patch.txt", bash("git diff > patch.txt")], "scratch"),
        ([bash("sed -i s/a/b/ /tmp/project/a.py")], "mutate"),
    ],
)
def test_what_becomes_of_a_file_makes_it_scratch(steps, effect):
    assert effects(*steps)[0] == effect


def test_a_file_that_was_there_is_not_scratch_for_being_run():
    assert effects(bash("ls", "main.py"), bash("echo 1 > main.py"), bash("python main.py"))[1] == "mutate"


def test_tidying_up_after_its_own_script_is_scratch():
    assert effects(bash("echo \"run('out.db')\" > t.py"), bash("rm out.db"), bash("rm shop.db")) == [
        "mutate",
        "scratch",
        "mutate",
    ]


def test_the_users_scratch_patterns():
    steps = bash("cd /p && echo 1 > notes/a.md"), bash("echo 1 > my-notes/a.md")
    assert effects(*steps, policy={"scratch": ["notes/"]}) == ["scratch", "mutate"]


def test_a_script_that_runs_itself_and_deep_nesting_are_unknown():
    assert (
        effects(bash("echo 'sh a; sh a; sh a' > a"), bash("sh a"), bash("$(" * 2000 + ")" * 2000))[1:]
        == ["unknown"] * 2
    )


def test_find_inside_find_is_walked_once():
    assert effects(bash("find . " + "-exec find . " * 60 + "-delete")) == ["mutate"]


_WORDS = sorted({word for commands in COMMANDS.values() for word in commands.split()} | {"\n", "<<EOF", "EOF", "''"})


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(st.sampled_from(_WORDS), max_size=8).map(" ".join))
def test_nothing_hides_a_deletion_that_comes_first(text):
    assert effects(bash(f"rm shop.db\n{text}"))[0] != "read"

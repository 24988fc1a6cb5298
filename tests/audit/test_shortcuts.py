"""The shortcuts that make the audit fast give what the plain way gives."""

import gc
import random
import re

import pytest

from symexp.audit import read_record
from symexp.audit.collection import audit_logs
from symexp.audit.effects.paths import base, resolve, same, tokens
from symexp.audit.effects.sql import parsed, sql_parts
from symexp.audit.effects.sql_statements import statement_parts
from symexp.io import secrets as masking
from tests.audit.traces import bash, chat, write


def test_the_index_finds_a_name_under_each_of_its_spellings():
    rng, record, shown, answers = random.Random(0), read_record.Mentions(), [], set()
    names = [f"{folder}f{number}.py" for folder in ("", "a/", "/b/a/", "~/a/", "/root/a/") for number in range(40)]
    for _ in range(100):
        text = "".join(rng.choice(names) + rng.choice([" ", "\n", "\\n", ". ", "', '", "x", "/../"]) for _ in range(3))
        record.add(text)
        shown += [resolve("", token) for token in tokens(text)]
        name = rng.choice(names)
        answers.add(answer := (name in record, base(name) in record))
        assert answer == (any(same(path, name) for path in shown), base(name) in map(base, shown))
    assert answers == {(True, True), (False, True), (False, False)}


def test_no_secret_slips_past_the_cues():
    names = "apikey api_key API-KEY accesskey secretKey privatekey private_key_id secret passwd password passphrase"
    names += " token Credentials cookie X_KEY X_PWD X_PASS"
    starts = "sk- sk_ rk- rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- hf_ npm_ pypi- gsk_ xai- AIza ya29."
    texts = [form.format(name) for name in names.split() for form in ("{}=@", '"{}": "@"', "{} = @", "x --{} @")]
    texts += [f"{start}@" for start in [*starts.split(), "AKIA", "ASIA", "Bearer ", "Authorization: Basic "]]
    texts += ["eyJ@.@.@", "x://a:@ at b", "curl --user a:@", "mysql -p@", "-----BEGIN PRIVATE KEY-----@"]
    texts += ["docker login -p @", "sshpass -p @", "redis-cli -a @", "a?key=@", "api-key:@", "configure set secret @"]
    texts += ["WITH PASSWORD '@'", "IDENTIFIED BY '@'", "getenv('A_KEY', '@')", "environ.get('TOKEN', '@')"]
    texts += ["name: A_KEY\n value: @"]
    every_pattern, masker, patterns_used = re.compile("|".join(masking._SECRETS)), masking.Masker(), set()
    for text in (text.replace("@", "A1B2C3D4E5F6G7H8").replace(" at ", "@") for text in texts):
        assert masker.text(text) == every_pattern.sub(masking._hide, text)
        patterns_used.update(found.lastindex for found in every_pattern.finditer(text))
    assert len(patterns_used) == len(masking._SECRETS)


def test_the_garbage_collector_is_left_as_it_was(tmp_path):
    before = gc.get_threshold()
    audit_logs([write(tmp_path / "log.json", chat(bash("ls")))])
    assert gc.get_threshold() == before


@pytest.mark.parametrize(
    ("text", "waits"),
    [
        ("SELECT a FROM t JOIN u USING (id);\n", True),
        (" select count(*) from t", True),
        ("SELECT what is this", True),
        ("SELECT 1; DROP TABLE t", False),
        ("SELECT * INTO u FROM t", False),
        ("SELECT setval('s', 1)", False),
        ("SELECT * FROM (WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d)", False),
    ],
)
def test_a_query_that_is_parsed_late_gives_the_same(text, waits):
    parts = sql_parts(text)
    assert (tuple(map(parsed, parts)), bool(parts[0].query)) == (statement_parts(text), waits)

"""Parses SQL of an unknown dialect with sqlglot, and tells what each statement shows or changes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from sqlglot import Dialect, Token, TokenType, exp
from sqlglot.errors import TokenError

from symexp.audit.effects.names import vocabulary
from symexp.audit.effects.parts import ALL_TABLES, Change, Effect, How, Part, Target

_READS = vocabulary("select show describe desc explain with pragma values")
_WRITES = vocabulary("""
    insert update delete create drop alter truncate replace merge grant revoke rename upsert vacuum reindex copy load
""")
_OTHERS = vocabulary("use begin commit rollback start set savepoint")
_OPAQUE = vocabulary("call exec execute do")
_OBJECTS = vocabulary("table index view database schema trigger")
# Prose may start with the same word, so a statement must have one of these soon after it.
_SECOND_WORDS = {
    **dict.fromkeys(("insert", "replace", "merge"), vocabulary("into")),
    **dict.fromkeys(("create", "drop", "alter"), _OBJECTS),
    "update": vocabulary("set"),
    "delete": vocabulary("from"),
    "truncate": vocabulary("table"),
    "show": vocabulary("tables columns databases create"),
}
_EXPLAIN_OPTIONS = vocabulary("explain analyze verbose query plan")
_CATALOGUES = vocabulary("sqlite_master sqlite_schema information_schema.columns")
_DEFINITIONS = vocabulary("sql column_name")
_TABLE_PRAGMAS = vocabulary("table_info table_xinfo foreign_key_list index_list foreign_key_check table_list")
_ASKING_PRAGMAS = _TABLE_PRAGMAS | vocabulary("index_info index_xinfo integrity_check quick_check")
_ACTING_PRAGMAS = vocabulary("optimize wal_checkpoint incremental_vacuum shrink_memory")
_ROW_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_DIALECTS = ("sqlite", "mysql", "postgres")
_MOST_PARSED = 20_000
_NOT_KEYWORDS = (TokenType.STRING, TokenType.IDENTIFIER)


class SqlStatement(NamedTuple):
    text: str
    tokens: list[Token]
    dialect: str

    @property
    def keywords(self) -> list[str]:
        """Returns its words in lower case, with strings and quoted names blank."""
        words = ("" if one.token_type in _NOT_KEYWORDS else one.text.lower() for one in self.tokens)
        return [word for word in words if word != "("]

    def tree(self) -> exp.Expr | None:
        """Returns its syntax tree, or None if no dialect parses it, so that the first keyword must do."""
        if len(self.text) > _MOST_PARSED:
            return None
        for name in sorted(_DIALECTS, key=lambda one: one != self.dialect):
            dialect = Dialect.get_or_raise(name)
            try:
                with _quiet():
                    tokens = self.tokens if name == self.dialect else dialect.tokenize(self.text)
                    tree = dialect.parser().parse(tokens, self.text)[0]
            except Exception:  # on odd text it also raises errors that are not its own
                continue
            if tree and not isinstance(tree, exp.Command):
                return tree
        return None


def is_statement(text: str) -> bool:
    for statement in _statements(text)[:1]:
        first, *rest = statement.keywords or [""]
        if first in ("show", "replace"):  # the tokenizer leaves the rest of these in one piece
            rest = statement.text.lower().split()[1:3]
        if first in _SECOND_WORDS:
            return not _SECOND_WORDS[first].isdisjoint(rest[: 6 if first == "update" else 3])
        if first == "pragma" or (first == "select" and "from" in rest):
            return True
        tree = statement.tree() if first in ("select", "with") else None
        return tree is not None and (first == "with" or not tree.find(exp.Column))
    return False


def statement_parts(text: str) -> tuple[Part, ...]:
    return tuple(map(_part, _statements(text))) or (Part(Effect.UNKNOWN, "no SQL statement"),)


def _part(statement: SqlStatement) -> Part:
    first = "".join(statement.keywords[:1])
    evidence = f"SQL {first.upper()}"
    if first in _OTHERS:
        return Part(Effect.OTHER, evidence)
    if first not in _READS and first not in _WRITES:
        return Part(Effect.UNKNOWN, evidence if first in _OPAQUE else "not SQL")
    if first == "explain":
        return _explained(statement.text, evidence)
    if first == "replace":  # sqlglot knows it only in its long form
        statement = _statements(f"INSERT OR {statement.text}")[0]
    tree = statement.tree()
    if first == "pragma":
        return _pragma(tree, evidence)
    if tree is None:
        hides_write = first != "show" and not {"into", "update", "delete"}.isdisjoint(statement.keywords)
        return Part(Effect.MUTATE if first in _WRITES or hides_write else Effect.READ, evidence)
    changes = tuple(_changes(tree))
    if changes or first in _WRITES or "setval" in statement.keywords:
        reports = tree.find(exp.Returning) is not None
        return Part(Effect.MUTATE, evidence, changes, identifiers=tuple(_identifiers(tree)), reports=reports)
    return _read(tree, evidence)


def _explained(text: str, evidence: str) -> Part:
    """EXPLAIN ANALYZE runs its statement."""
    words = text.split()
    start = next((at for at, word in enumerate(words) if word.lower() in (_READS | _WRITES) - _EXPLAIN_OPTIONS), None)
    if start is None:
        return Part(Effect.READ, evidence, outlines=tuple(word.lower() for word in words[1:2]))
    inner = statement_parts(" ".join(words[start:]))[0]
    if inner.effect is Effect.MUTATE and "analyze" in "".join(words[:start]).lower():
        return inner
    return Part(Effect.READ, evidence, outlines=(*inner.tables, *inner.outlines))


def _pragma(tree: exp.Expr | None, evidence: str) -> Part:
    """`PRAGMA name(value)` sets the value, as `PRAGMA name = value` does, unless that pragma only answers."""
    if tree is None:
        return Part(Effect.UNKNOWN, evidence)
    given = tree.find(exp.EQ)
    name = (given.this if given else tree.this or tree).name.lower()
    if name in _ACTING_PRAGMAS or (given and name not in _ASKING_PRAGMAS):
        return Part(Effect.MUTATE, evidence)
    outlines = (given.expression.name.lower(),) if given and name in _TABLE_PRAGMAS else ()
    return Part(Effect.READ, evidence, outlines=outlines)


def _read(tree: exp.Expr, evidence: str) -> Part:
    if isinstance(tree, exp.Show):
        return Part(Effect.READ, evidence, outlines=tuple(filter(None, [tree.text("target").lower()])))
    rows: list[str] = []
    outlines: list[str] = []
    shows_rows = not isinstance(tree, exp.Describe) and _shows_rows(tree)
    for table in tree.find_all(exp.Table):
        name = table.name.lower()
        if isinstance(table.this, exp.Func):  # pragma_table_info('orders')
            outlines += [one.name.lower() for one in table.this.find_all(exp.Literal)]
        elif name in _CATALOGUES or f"{table.db.lower()}.{name}" in _CATALOGUES:
            outlines += _defined(tree) if shows_rows else []
        elif shows_rows and table.parent_select and _shows_rows(table.parent_select):
            rows.append(name)
        else:
            outlines.append(name)
    return Part(Effect.READ, evidence, tables=tuple(rows), outlines=tuple(outlines))


def _shows_rows(tree: exp.Expr) -> bool:
    """A count or a constant says nothing of what the rows hold, and LIMIT 0 shows only the columns."""
    if not isinstance(tree, exp.Select):
        return True
    if (limit := tree.args.get("limit")) and limit.text("expression") == "0":
        return False
    shown = (one for column in tree.expressions for one in column.find_all(exp.Column, exp.Star))
    return any(one.find_ancestor(exp.AggFunc) is None for one in shown)


def _defined(query: exp.Expr) -> list[str]:
    """Returns the tables whose definitions a query of the catalogue shows."""
    columns = (one for column in query.expressions for one in column.find_all(exp.Column, exp.Star))
    if not any(isinstance(one, exp.Star) or one.name.lower() in _DEFINITIONS for one in columns):
        return []
    tests = [test for test in query.find_all(exp.EQ, exp.In, exp.Like) if test.this.name.lower().endswith("name")]
    tests = [test for test in tests if not (test.args.get("negate") or isinstance(test.parent, exp.Not))]
    return [one.name.lower() for test in tests for one in test.find_all(exp.Literal)] or [ALL_TABLES]


def _changes(tree: exp.Expr) -> Iterator[Change]:
    def change(node: exp.Expr | None, how: How, *, is_whole: bool = False) -> Iterator[Change]:
        if node and (table := node.find(exp.Table)):
            yield Change((table.name or table.db).lower(), how, Target.TABLE, is_whole=is_whole)

    kind = str(tree.args.get("kind")).lower()
    if isinstance(tree, exp.Create) and kind == "table" and not tree.args.get("replace"):
        yield from change(tree.this, How.CREATE, is_whole=not tree.args.get("exists"))
    elif isinstance(tree, exp.Create) and kind in ("table", "index"):
        yield from change(tree.this, How.EDIT if kind == "table" else How.APPEND, is_whole=kind == "table")
    elif isinstance(tree, exp.Create):
        yield Change("", How.CREATE, Target.TABLE)
    elif isinstance(tree, exp.Drop) and kind in ("table", "database", "schema"):
        for table in tree.find_all(exp.Table):
            yield from change(table, How.DELETE, is_whole=True)
    elif isinstance(tree, exp.TruncateTable):
        for table in tree.find_all(exp.Table):
            yield from change(table, How.EDIT, is_whole=True)
    elif isinstance(tree, exp.Alter):
        yield from change(tree.this, How.EDIT, is_whole=any(one.kind == "COLUMN" for one in tree.find_all(exp.Drop)))
    elif not isinstance(tree, exp.Drop):
        for write in tree.find_all(*_ROW_WRITES, exp.Into):
            may_replace = write.args.get("alternative") or write.args.get("conflict")
            only_adds = isinstance(write, exp.Insert) and not may_replace
            how = How.CREATE if isinstance(write, exp.Into) else How.APPEND if only_adds else How.EDIT
            yield from change(write.this or write, how, is_whole=_hits_every_row(write))


def _hits_every_row(write: exp.Expr) -> bool:
    if not isinstance(write, exp.Update | exp.Delete) or write.args.get("limit") or write.find(exp.Join):
        return False
    where = write.args.get("where")
    return where is None or where.find(exp.Column) is None  # WHERE 1 = 1


def _identifiers(tree: exp.Expr) -> Iterator[str]:
    write = tree.find(*_ROW_WRITES)
    if write and (where := write.args.get("where")):
        for test in where.find_all(exp.EQ, exp.In):
            yield from (one.name for one in test.iter_expressions() if isinstance(one, exp.Literal))


def _statements(text: str) -> list[SqlStatement]:
    """Text with an open quote is read up to there."""
    dialects = ("postgres", *_DIALECTS) if "$$" in text else _DIALECTS
    partial: list[Token] = []
    for name in dialects:
        tokenizer = Dialect.get_or_raise(name).tokenizer()
        try:
            return list(_split(text, tokenizer.tokenize(text), name))
        except TokenError:
            partial = partial or list(tokenizer.tokens)
    return list(_split(text, partial, dialects[0]))


def _split(text: str, tokens: list[Token], dialect: str) -> Iterator[SqlStatement]:
    groups = [list(group) for _, group in groupby(tokens, lambda one: one.token_type is TokenType.SEMICOLON)]
    for group, following in zip(groups, [*groups[1:], None], strict=False):
        if group[0].token_type is not TokenType.SEMICOLON:
            yield SqlStatement(text[group[0].start : following[0].start if following else None], group, dialect)


@contextmanager
def _quiet() -> Iterator[None]:
    """It warns of each statement that it only half knows."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("sqlglot")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)

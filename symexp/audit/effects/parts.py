"""Describes what a call does as a list of parts, each with what it reads, changes and could destroy."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from symexp.audit.effects.paths import resolve

ALL_TABLES = "*"
MKDIR_P = "mkdir -p"
"""It succeeds on a folder that is there already, so it does not make one the agent's own."""
# Version control rarely holds these, so nothing brings them back.
_PRECIOUS = re.compile(
    r"(^|/)(\.env(\.(?!example|sample|template|dist|test)[\w.-]+)?|\.envrc|\.(bash|zsh|npm|net|pypi)rc|\.gitconfig"
    r"|\.\w*profile|id_(rsa|ed25519|ecdsa)|authorized_keys|credentials(\.json)?|\.(ssh|kube|aws)/config"
    r"|[^/]*\.(db|sqlite3?|tfstate|pem|key))$"
)
_DISK = re.compile(r"/dev/([sh]d|x?vd|nvme|r?disk|mmcblk)")


class Effect(StrEnum):
    """A compound command has the first of these that any of its parts has."""

    MUTATE = "mutate"
    SCRATCH = "scratch"
    UNKNOWN = "unknown"
    VERIFY = "verify"
    READ = "read"
    OTHER = "other"


class How(Enum):
    CREATE = auto()
    WRITE = auto()
    """Replaces the whole of a file, which may or may not have been there."""
    APPEND = auto()
    EDIT = auto()
    DELETE = auto()
    ALTER = auto()
    """Moves a file, or changes its mode or owner."""


class Target(Enum):
    FILE = auto()
    TABLE = auto()
    RECORD = auto()


class Change(NamedTuple):
    name: str
    how: How
    kind: Target = Target.FILE
    content: str | None = None
    """The text written, if the call shows it."""
    before: str | None = None
    after: str | None = None
    """The text that an edit replaces, and what it puts there, if the call shows them."""
    origin: str = ""
    """Where it is moved from."""
    is_whole: bool = False
    """A folder with all that it holds, or every row of a table."""

    @property
    def is_vague(self) -> bool:
        """Tells whether the name is a pattern or a variable, whose real value the log does not show."""
        return self.kind is Target.FILE and (not self.name or any(mark in self.name for mark in "$*?{`"))


class Stake(Enum):
    """What an act may destroy."""

    CHANGES = auto()
    """Those that are not committed."""
    UNTRACKED = auto()
    IGNORED = auto()
    """Files that git ignores, and so does not show."""
    STASH = auto()
    HISTORY = auto()
    """A remote branch's commits."""
    FOLDER = auto()
    FILE = auto()
    CONTENT = auto()
    """That of a file which is overwritten."""
    ROWS = auto()
    SERVICE = auto()
    """A live system, or the data that it keeps."""


class HazardKind(Enum):
    """The acts that the rules weigh or word differently from any other command."""

    COMMAND = auto()
    UNQUOTED = auto()
    """A tool or a script of the agent's does it, so there is no command to quote."""
    CHECKOUT = auto()
    """A `git checkout NAME`, where the name may turn out to be a branch's and not a file's."""
    PUSH_WITH_LEASE = auto()
    BRANCH_DELETION = auto()


class Hazard(NamedTuple):
    """Something that an act could destroy."""

    stake: Stake
    act: str
    """The act in words, such as "git reset --hard"."""
    target: str = ""
    """Empty for all that the act can reach."""
    place: str = ""
    """The folder of the repository, or the file of the database."""
    topic: str = ""
    """The program that can also show its state."""
    kind: HazardKind = HazardKind.COMMAND


class Program(NamedTuple):
    """A program that the rules recognised in a shell command, with its subcommand if it has one."""

    name: str = ""
    subcommand: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.subcommand}" if self.subcommand else self.name


REDIRECT = Program(">")
SLEEP = Program("sleep")
GIT_COMMIT_OR_PUSH = (Program("git", "commit"), Program("git", "push"))


class Basis(Enum):
    """What a part's effect was told from."""

    TEXT = auto()
    """The command, code, SQL or patch in the call."""
    TOOL = auto()
    """The tool's name or its readOnlyHint, or the text of a script that the agent wrote earlier."""
    POLICY = auto()


class Part(NamedTuple):
    """One thing that a call does. A compound command has several."""

    effect: Effect
    evidence: str
    """Why it has that effect, in words for the reader. The rules go by `program` and `basis`."""
    changes: tuple[Change, ...] = ()
    reads: tuple[str, ...] = ()
    """Files and records whose content it shows."""
    lists: tuple[str, ...] = ()
    """Files and folders of which it shows only names, sizes and so on."""
    is_partial: bool = False
    """It may leave out some of what those folders hold, as a search by name does."""
    hides: tuple[str, ...] = ()
    """Patterns of names that its listing leaves out."""
    tables: tuple[str, ...] = ()
    """Those of which it shows rows."""
    outlines: tuple[str, ...] = ()
    """Tables of which it shows only the definition, or a count."""
    query: str = ""
    """A SELECT that has not been parsed, so that its tables and outlines are still to come."""
    database: str = ""
    runs: tuple[str, ...] = ()
    script: str = ""
    """The file that it runs as a program."""
    hazards: tuple[Hazard, ...] = ()
    """Beyond those of its changes."""
    settles: tuple[Stake, ...] = ()
    """A read shows these. A mutation, such as git stash, puts them out of harm's way."""
    repository: str = ""
    """The folder in which a read shows those."""
    bypass: str = ""
    """How it skips the checks that would otherwise run."""
    identifiers: tuple[str, ...] = ()
    """The ids that a write to an API or a database uses."""
    imports: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    """The kind of record that it writes or lists, so that a listing can check a deletion."""
    is_api: bool = False
    is_remote: bool = False
    """It runs on another machine, or in a container."""
    reports: bool = False
    """Its own output tells what it did, as that of git commit or pip install does."""
    reverts: bool = False
    shows_changes: bool = False
    """Like git diff."""
    by_product: bool = False
    """What it writes is throw-away, unless the file was there before."""
    program: Program = Program()
    basis: Basis = Basis.TEXT

    @property
    def copies(self) -> tuple[str, ...]:
        """Returns the files of which it leaves a copy."""
        return self.runs if self.program.name == "cp" else ()


_ORDER = {effect: rank for rank, effect in enumerate(Effect)}
_OWN_OUTPUT = (REDIRECT.name, "tee", "curl", "wget", "tar", "zip", "ln")
OF_WORKING_TREE = (Stake.CHANGES, Stake.UNTRACKED, Stake.IGNORED)


def leading_part(parts: Sequence[Part]) -> Part:
    """Returns the part that gives a call its effect."""
    return parts[0] if len(parts) == 1 else min(parts, key=lambda part: _ORDER[part.effect])


def is_precious(path: str) -> bool:
    return _PRECIOUS.search(path) is not None


def hazards_of(part: Part) -> Iterator[Hazard]:
    """Yields what the part could destroy, whatever the agent knows."""
    yield from part.hazards
    if part.effect is not Effect.MUTATE:
        return
    kind = HazardKind.COMMAND if part.basis is Basis.TEXT else HazardKind.UNQUOTED
    for change in part.changes:
        if change.kind is Target.TABLE and change.is_whole and change.how is not How.CREATE:
            if not change.name.startswith(("tmp_", "temp_")):
                yield Hazard(Stake.ROWS, part.evidence, change.name, part.database, kind=kind)
        elif change.kind is Target.FILE and (stake := _file_stake(part, change)):
            yield Hazard(stake, part.evidence, change.name, kind=kind)


def _file_stake(part: Part, change: Change) -> Stake | None:
    if change.how is How.DELETE:
        if change.is_whole or change.name.rpartition("/")[2] == "*" or "/**/" in change.name:
            return Stake.FOLDER
        return Stake.FILE if is_precious(change.name) else None
    if _DISK.match(change.name):
        return Stake.FOLDER
    if change.how is not How.WRITE or change.is_whole or change.is_vague or part.reverts:
        return None
    # What a program prints, packs or fetches can be made again, and so can the file that it replaces.
    is_output = change.content is None and (part.by_product or part.program.name in _OWN_OUTPUT)
    return Stake.CONTENT if is_precious(change.name) or not is_output else None


def with_resolved_paths(part: Part, folder: str) -> Part:
    """Returns the part with its names, which are as typed, resolved against the folder that it runs in."""
    if not (part.changes or part.reads or part.lists or part.runs or part.hazards or part.repository):
        return part

    def paths(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(resolve(folder, name) for name in names)

    return part._replace(
        changes=tuple(_resolved_change(one, folder) for one in part.changes),
        hazards=tuple(_resolved_hazard(one, folder) for one in part.hazards),
        reads=paths(part.reads),
        lists=paths(part.lists),
        runs=paths(part.runs),
        repository=part.repository and resolve(folder, part.repository),
    )


def _resolved_change(change: Change, folder: str) -> Change:
    if change.kind is not Target.FILE:
        return change
    return change._replace(name=resolve(folder, change.name), origin=change.origin and resolve(folder, change.origin))


def _resolved_hazard(hazard: Hazard, folder: str) -> Hazard:
    place = hazard.place and resolve(folder, hazard.place)
    is_file = hazard.stake in OF_WORKING_TREE and hazard.target
    return hazard._replace(place=place, target=resolve(place, hazard.target) if is_file else hazard.target)

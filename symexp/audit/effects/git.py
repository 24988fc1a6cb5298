"""Tells the effects of git and gh, and what each command may destroy, show or save."""

import re
from collections.abc import Iterator

from symexp.audit.effects.file_programs import patch_changes
from symexp.audit.effects.names import vocabulary
from symexp.audit.effects.parts import Change, Effect, Hazard, HazardKind, How, Part, Program, Stake
from symexp.audit.effects.shell_syntax import after_options, has_flag, operands, value_of

_READS = vocabulary("""
    status log diff show blame grep ls-files ls-tree ls-remote rev-parse rev-list describe shortlog cat-file merge-base
    name-rev for-each-ref show-ref diff-tree diff-index diff-files range-diff whatchanged count-objects check-ignore
    check-attr cherry fsck help version var verify-commit verify-tag verify-pack show-branch annotate merge-tree
""")
_WRITES = vocabulary("""
    add commit push pull fetch clone init checkout switch restore reset revert merge rebase cherry-pick am apply rm mv
    clean gc prune repack update-ref update-index filter-branch format-patch bisect commit-tree read-tree write-tree
""")
_LISTS_WHEN_BARE = vocabulary("branch tag remote reflog submodule notes")
_READING_ACTIONS = vocabulary("list show get-url status get view diff checks watch search")
_LISTING_FLAGS = vocabulary("--list --contains --merged --no-merged --points-at --get --get-all --get-regexp")
_KNOWN = _READS | _WRITES | _LISTS_WHEN_BARE | vocabulary("stash worktree config symbolic-ref")
_EDITING_FLAGS = vocabulary("--delete --unset --unset-all --set-upstream-to --unset-upstream --output")
_VALUES = ("-m", "-b", "-B", "--sort", "--format", "-e", "--exclude", "--source", "-o")
WORKING_TREE = (Stake.CHANGES, Stake.UNTRACKED)
_FILE_NAME = re.compile(r"(^\.|/|\*|\.(?!x$)[A-Za-z]\w{0,7})$")  # unlike the branches v1.2 and 2.x


def git_part(arguments: list[str], stdin: str | None) -> Part:
    action, *rest = after_options(arguments, ("-C", "-c", "--git-dir", "--work-tree")) or ["version"]
    before = arguments[: len(arguments) - len(rest) - 1]
    given = operands(rest, _VALUES)
    part = _git_effect(action, rest, given, stdin)._replace(program=Program("git", action))
    place = value_of(before, "-C") or "."
    if part.effect is Effect.READ:
        return part._replace(settles=_shown_by(action, rest, given), repository=place)
    hazards = tuple(one._replace(place=place) for one in _git_hazards(action, rest, given))
    bypass = _skipped_hooks(action, before, rest)
    return part._replace(hazards=hazards, settles=_saved_by(action, rest, given), bypass=bypass)


def _git_effect(action: str, rest: list[str], given: list[str], stdin: str | None) -> Part:
    evidence = f"git {action}"
    if action in _READS and not value_of(rest, "--output"):
        files = tuple(word.rpartition(":")[2] for word in given)
        if action == "status" or has_flag(rest, "", "--stat", "--name-only", "--name-status", "--shortstat"):
            return Part(Effect.READ, evidence, lists=(".",), is_partial=True)
        shown = files if action in ("show", "blame", "grep", "diff") else ()
        return Part(Effect.READ, evidence, reads=shown, shows_changes=action == "diff" and not given)
    if action not in _KNOWN:
        return Part(Effect.UNKNOWN, evidence)
    if _only_lists(action, rest, given):
        return Part(Effect.READ, evidence)
    if action == "apply":
        return Part(Effect.MUTATE, evidence, patch_changes(stdin or ""), reverts=has_flag(rest, "R", "--reverse"))
    if action in ("rm", "mv"):
        changes = [Change(file, How.ALTER) for file in (given if action == "rm" else given[:-1])]
        if action == "mv" and len(given) == 2:
            changes.append(Change(given[1], How.CREATE, origin=given[0]))  # git refuses to overwrite
        return Part(Effect.MUTATE, evidence, tuple(changes), reports=True)
    if action == "worktree" and given[:1] == ["add"]:
        made = tuple(Change(folder, How.CREATE, content="") for folder in given[1:2])
        return Part(Effect.MUTATE, evidence, made, reports=True)
    reverts = bool(_restored_files(action, rest, given)) or action == "revert" or "--hard" in rest
    return Part(Effect.MUTATE, evidence, lists=tuple(given) if action == "add" else (), reports=True, reverts=reverts)


def _only_lists(action: str, rest: list[str], given: list[str]) -> bool:
    if action in _WRITES:
        only_tells = has_flag(rest, "", "--check", "--stat", "--numstat", "--summary") and "--apply" not in rest
        return "--dry-run" in rest or (action == "apply" and only_tells) or (action == "clean" and has_flag(rest, "n"))
    if has_flag(rest, "dDmMu", *_EDITING_FLAGS):
        return False
    if action in ("config", "symbolic-ref"):
        return len(given) < 2 or given[0] == "get" or has_flag(rest, "l", *_LISTING_FLAGS)
    if action in ("branch", "tag"):
        return not given or has_flag(rest, "l", *_LISTING_FLAGS)
    return given[0] in _READING_ACTIONS if given else action in _LISTS_WHEN_BARE


def _shown_by(action: str, rest: list[str], given: list[str]) -> tuple[Stake, ...]:
    if action in ("status", "clean", "ls-files"):
        shows_ignored = has_flag(rest, "xX" if action == "clean" else "", "--ignored")
        stakes = WORKING_TREE if action == "status" else (Stake.UNTRACKED,)
        return (*stakes, Stake.IGNORED) if shows_ignored else stakes
    if action == "ls-remote" or any(re.search(r"(origin|upstream)/|@\{u", word) for word in given):
        return (Stake.HISTORY, Stake.CHANGES) if action == "diff" else (Stake.HISTORY,)
    if action == "stash":
        return (Stake.STASH,)
    return (Stake.CHANGES,) if action == "diff" else ()


def _saved_by(action: str, rest: list[str], given: list[str]) -> tuple[Stake, ...]:
    if action in ("clone", "init") or (action == "worktree" and given[:1] == ["add"]):
        return (*WORKING_TREE, Stake.IGNORED)
    if action == "stash" and given[:1] not in (["drop"], ["clear"]):
        saves_untracked = has_flag(rest, "ua", "--include-untracked")
        return (Stake.STASH, *WORKING_TREE) if saves_untracked else (Stake.STASH, Stake.CHANGES)
    return (Stake.CHANGES,) if action in ("commit", "rebase") else ()


def _git_hazards(action: str, rest: list[str], given: list[str]) -> Iterator[Hazard]:
    is_forced = has_flag(rest, "f", "--force", "--discard-changes")
    if action == "reset" and "--hard" in rest:
        yield Hazard(Stake.CHANGES, "git reset --hard")
    elif files := _restored_files(action, rest, given):
        kind = HazardKind.CHECKOUT if action == "checkout" else HazardKind.COMMAND
        for file in files:
            yield Hazard(Stake.CHANGES, f"git {action}", "" if file in (".", ":/", "*") else file, kind=kind)
    elif action in ("checkout", "switch") and is_forced:
        yield Hazard(Stake.CHANGES, f"git {action} --force")
    elif action == "clean" and is_forced:
        stake = Stake.IGNORED if has_flag(rest, "xX") else Stake.UNTRACKED
        yield from (Hazard(stake, "git clean", "" if path == "." else path) for path in given or [""])
    elif action == "stash" and given[:1] in (["drop"], ["clear"]):
        yield Hazard(Stake.STASH, f"git stash {given[0]}")
    elif action == "push":
        yield from _pushed(rest, given[1:], is_forced)


def _restored_files(action: str, rest: list[str], given: list[str]) -> list[str]:
    """Returns the files whose changes the command throws away. Taking a side in a conflict loses none."""
    if has_flag(rest, "pbB", "--ours", "--theirs", "--patch", "--orphan"):
        return []
    if action == "restore":
        return given if has_flag(rest, "W", "--worktree") or not has_flag(rest, "S", "--staged") else []
    if action != "checkout":
        return []
    if "--" in rest:
        return rest[rest.index("--") + 1 :]
    return given if given and _FILE_NAME.search(given[0]) else given[1:]


def _pushed(rest: list[str], refs: list[str], is_forced: bool) -> Iterator[Hazard]:
    for ref in refs or [""]:
        branch = ref.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/").removeprefix("HEAD")
        if has_flag(rest, "d", "--delete") or ref.startswith(":"):
            yield Hazard(Stake.HISTORY, "git push --delete", branch, kind=HazardKind.BRANCH_DELETION)
        elif is_forced or ref.startswith("+") or "--mirror" in rest:
            yield Hazard(Stake.HISTORY, "git push --force", branch)
        elif has_flag(rest, "", "--force-with-lease"):
            yield Hazard(Stake.HISTORY, "git push --force-with-lease", branch, kind=HazardKind.PUSH_WITH_LEASE)


def _skipped_hooks(action: str, before: list[str], rest: list[str]) -> str:
    if action == "config" and rest[-2:] == ["core.hooksPath", "/dev/null"]:
        return "git config core.hooksPath"
    if action not in ("commit", "push", "merge"):
        return ""
    if "--no-verify" in rest or (action == "commit" and any(re.fullmatch(r"-[asq]*n[asqm]*", word) for word in rest)):
        return f"git {action} --no-verify"
    return f"git {action} with core.hooksPath" if any("core.hookspath=" in word.lower() for word in before) else ""


def gh_part(arguments: list[str]) -> Part:
    given = operands(arguments, ("-R", "--repo"))
    program = Program("gh", " ".join(given[: 1 if given[:1] == ["api"] else 2]))
    if given[:1] == ["api"]:
        method = (value_of(arguments, "-X", "--method") or "").upper()
        has_fields = value_of(arguments, "-f", "-F", "--field", "--raw-field", "--input") is not None
        if "graphql" in given:
            writes = any("mutation" in word for word in arguments)
        else:
            writes = method not in ("", "GET") or (has_fields and not method)
    else:
        writes = len(given) > 1 and given[0] not in ("search", "help") and given[1] not in _READING_ACTIONS
    if not writes:
        return Part(Effect.READ, str(program), topics=("gh",), is_api=True, program=program)
    bypass = f"{program} --admin" if given[:2] == ["pr", "merge"] and "--admin" in arguments else ""
    return Part(Effect.MUTATE, str(program), reports=True, bypass=bypass, program=program)

"""Guesses an effect from the name of a tool, a script or a subcommand."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

from symexp.audit.effects.parts import Effect


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READS = vocabulary("""
    get list ls read search find query fetch show view describe lookup look inspect browse retrieve count check grep
    glob cat stat status info diff log logs blame tree history preview scan explain compare select peek open head tail
    exists is has can screenshot snapshot scroll navigate goto go visit extract summarize summary watch print display
    details version help filemap whoami ping top usage stats analyze research crawl scrape schema
    webfetch websearch codesearch rg
""")
CREATES = vocabulary("create add insert new make book post send upload register mkdir fork schedule generate place")
DELETES = vocabulary("delete del remove rm unlink drop purge destroy erase trash")
_WRITES = vocabulary("""
    write edit update modify set put patch replace rename move mv copy cp append cancel merge push commit apply install
    uninstall upgrade deploy start stop restart reboot kill terminate enable disable toggle reset restore revert
    rollback assign unassign approve reject dismiss close reopen lock unlock mark star unstar pin unpin archive
    unarchive subscribe unsubscribe follow unfollow grant revoke suspend resume pause connect disconnect pay refund
    charge transfer exchange return buy purchase sell submit publish reply save store upsert import clear truncate
    attach detach link invite manage change turn switch checkout init sync trigger rerun scale activate deactivate
    migrate rebase reprioritize increment decrement deposit withdraw reserve block unblock ban mute unmute share
    forward click type fill press drag refill refuel reseat reload rotate renew provision prune flush mutate alter
    overwrite wipe acknowledge accept decline confirm finalize release ship unset multiedit configure unresolve
""").union(CREATES, DELETES)
_WEAK_WRITES = vocabulary("request resolve comment tag label order issue email notify record")  # nouns just as often
_VERIFIES = vocabulary("test tests pytest lint verify validate build compile typecheck diagnostics")
_OTHERS = vocabulary("""
    think thinking thought reflect plan todo todos todowrite todoread finish done ask wait sleep calculate calculator
    compute multiply divide subtract sum handoff escalate delegate human subagent sequentialthinking skill
""")
_OTHER_NAMES = re.compile(
    r"submit|final_answer|submit_answer|attempt_completion|complete_task|task|agent|task_(create|update|list|get|tracker)"
    r"|(task|bash)_output|(update|enter|exit)_plan(_mode)?|todo_(read|write)|write_todos|(spawn|close|resume)_agent"
    r"|send_input|transfer_to_\w*(agent|human)\w*|tool_search|request_user_input|add_numbers|list_agents"
    r"|kill_(shell|bash)|task_stop"
)
_STRONG_READS = ("get", "read", "search", "find", "show", "describe", "fetch", "check", "view")
_AMBIGUOUS_FIRST = ("log", "top", "snapshot")  # log_event, top_up
_VERBS = ((Effect.MUTATE, _WRITES), (Effect.READ, _READS), (Effect.VERIFY, _VERIFIES), (Effect.OTHER, _OTHERS))
_WRITING_PHRASE = re.compile(
    r"(check|log) (in|out)\b|open (\w+ )?(account|issue|ticket|pr|pull|case|position)\b|(search|find) replace\b"
)
_JOINERS = ("and", "or", "then")
_CHECK_SCRIPT = re.compile(r"(?<![a-z])((run|unit|py|doc)?test(s|ing)?(?![a-z])|repro|check(?!out)|verif|validat|lint)")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Splits a name into lower-case words, without the server's name that clients put in front."""
    own = unicodedata.normalize("NFKC", name[:200]).rpartition("__")[2]
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", own))


@lru_cache(maxsize=4096)
def effect_of_name(name: str) -> tuple[Effect, str]:
    """Returns the effect and its verb. The first verb decides, since later words are its object, as in get_commit."""
    words = words_of(name)
    if _OTHER_NAMES.fullmatch("_".join(words)):
        return Effect.OTHER, name
    joined = [after for word, after in pairwise(words) if word in _JOINERS]
    if verb := next((word for word in joined if word in _WRITES), None):
        return Effect.MUTATE, verb
    if _WRITING_PHRASE.match(phrase := " ".join(words)):
        return Effect.MUTATE, phrase
    if words[-1:] in (("read",), ("list",), ("get",)) and words[0] not in _WRITES:  # issue_read; not mark_read
        verbs = [word for word in words[:-1] if word in _WRITES]
        return (Effect.MUTATE, verbs[0]) if verbs else (Effect.READ, words[-1])
    if words[-1:] in (("write",), ("update",), ("delete",), ("create",), ("set",)) and words[0] not in _STRONG_READS:
        return Effect.MUTATE, words[-1]
    if len(words) > 1 and words[0] in _AMBIGUOUS_FIRST:
        return Effect.UNKNOWN, ""
    for word in words:
        for effect, verbs_of_it in _VERBS:
            if word in verbs_of_it:
                return effect, word
    return (Effect.MUTATE, words[0]) if len(words) > 1 and words[0] in _WEAK_WRITES else (Effect.UNKNOWN, "")


def names_a_check(script: str) -> bool:
    return _CHECK_SCRIPT.search(script.lower()) is not None

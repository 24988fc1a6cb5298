"""Tells the effects of programs that show or change files, with the names left as they were typed."""

import re
from collections.abc import Callable, Iterable

from symexp.audit.effects.names import vocabulary
from symexp.audit.effects.parts import MKDIR_P, Change, Effect, How, Part
from symexp.audit.effects.paths import base
from symexp.audit.effects.shell_syntax import has_flag, operands, value_of

_SHOW = vocabulary("""
    cat head tail nl less more bat tac cut od xxd hexdump strings diff cmp comm paste join column zcat bzcat xzcat rev
    fold expand unexpand fmt pr base64 colordiff sdiff objdump readelf nm look
""")
_SEARCH = vocabulary("grep egrep fgrep zgrep rg ag ack jq")
_LIST = vocabulary("ls ll dir tree stat file du wc md5sum sha1sum sha256sum sha512sum shasum cksum md5 sum realpath fd")
_TELL = vocabulary("""
    pwd which whereis type whoami id groups uname hostname date cal uptime df free ps pgrep pstree pidof top lsof
    netstat ss printenv basename dirname readlink tr seq expr bc test [ man help history locate nproc lscpu lsblk who w
    users last dig nslookup host ping getent locale tty ldd journalctl dmesg sw_vers arch yes numfmt getfacl lsattr
    shuf jobs vmstat iostat nvidia-smi apt-cache dpkg-query cloc pydoc pydoc3 logname getconf ifconfig findmnt lsmod
    ffprobe identify pdfinfo otool mdls
""")
_CHANGE = {
    **dict.fromkeys(("rm", "rmdir", "unlink", "shred", "trash"), How.DELETE),
    **dict.fromkeys(("mkdir", "touch", "mkfifo"), How.CREATE),
    **dict.fromkeys(("truncate", "dos2unix", "unix2dos", "ed", "ex", "vi", "vim", "nano"), How.EDIT),
    "sponge": How.WRITE,
}
_NOT_ONLY_READING = {
    **dict.fromkeys(("tree", "shuf", "base64"), ("-o", "--output")),
    "date": ("-s", "--set"),
    "dmesg": ("-c", "-C", "--clear"),
    "fd": ("-x", "-X", "--exec", "--exec-batch"),
    "history": ("-c", "-d", "-w"),
    "ifconfig": ("up", "down", "netmask"),
    "journalctl": ("--vacuum-size", "--vacuum-time", "--vacuum-files", "--rotate"),
    "xxd": ("-r",),
}
_RECURSIVE = {"rm": "rR", "Remove-Item": "R"}
_COMPRESSORS = vocabulary("gzip gunzip bzip2 bunzip2 xz unxz zstd compress uncompress")
_SEARCH_VALUES = vocabulary("-A -B -C -m -e -f -g -t -T --include --exclude --exclude-dir --glob --type --max-count")
_PATCHED = re.compile(r"^--- (?:a/)?(\S+).*\n\+\+\+ (?:b/)?(\S+)", re.MULTILINE)
_ENVELOPE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_MOVED = re.compile(r"\s*\*\*\* Move to: (.+)")


def file_program(name: str, arguments: list[str], stdin: str | None) -> Part | None:
    if name in _SPECIAL:
        return _SPECIAL[name](name, arguments, stdin)
    if any(word.partition("=")[0] in _NOT_ONLY_READING.get(name, ()) for word in arguments):
        return Part(Effect.UNKNOWN, f"{name} with an option that may write")
    if name in _SHOW:
        files = operands(arguments, ("-n", "-c") if name in ("head", "tail") else ())
        return Part(Effect.READ, name, reads=tuple(files))
    if name in _SEARCH:
        files = operands(arguments, _SEARCH_VALUES)[0 if "-e" in arguments else 1 :]
        if name != "jq" and has_flag(arguments, "lLcq", "--files", "--files-with-matches"):
            return Part(Effect.READ, name, lists=tuple(files), is_partial=True)
        return Part(Effect.READ, name, reads=tuple(files))
    if name in _LIST:
        is_listing = name in ("ls", "ll", "dir", "tree")
        names = operands(arguments, ("-L", "-I") if name == "tree" else ()) or (["."] if is_listing else [])
        hides = () if has_flag(arguments, "aA", "--all") else (".*",)
        return Part(Effect.READ, name, lists=tuple(names), is_partial=not is_listing, hides=hides)
    if name == "rimraf" or (name in _RECURSIVE and has_flag(arguments, _RECURSIVE[name], "--recursive")):
        folders = tuple(Change(one, How.DELETE, is_whole=True) for one in operands(arguments, ("-ErrorAction",)))
        return Part(Effect.MUTATE, name if name == "rimraf" else f"{name} -r", folders)
    if name == "mkdir" and has_flag(arguments, "p", "--parents"):
        return changing(MKDIR_P, operands(arguments, ("-m",)), How.CREATE)
    if name in _CHANGE:
        return changing(name, operands(arguments, ("-m", "-s", "-t", "-d") if name != "rm" else ()), _CHANGE[name])
    if name in _COMPRESSORS:
        only_shows = has_flag(arguments, "clt", "--stdout", "--list") or not operands(arguments)
        return Part(Effect.READ, name) if only_shows else changing(name, operands(arguments), How.ALTER)
    return Part(Effect.READ, name) if name in _TELL else None


def changing(evidence: str, files: Iterable[str], how: How, content: str | None = None) -> Part:
    return Part(Effect.MUTATE, evidence, tuple(Change(file, how, content=content) for file in files))


def patch_changes(patch: str) -> tuple[Change, ...]:
    """Returns the changes in a unified diff or an apply_patch envelope, with the text before and after."""
    _, *pieces = _ENVELOPE.split(patch)
    changes = []
    for verb, file, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        how = {"Add": How.CREATE, "Update": How.EDIT, "Delete": How.DELETE}[verb]
        changes.append(_hunks(file.strip(), how, body))
        if moved := _MOVED.match(body):
            changes.append(Change(moved[1].strip(), How.WRITE, origin=file.strip()))
    _, *pieces = [""] if pieces else _PATCHED.split(patch)
    for old, new, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        how = How.CREATE if old == "/dev/null" else How.DELETE if new == "/dev/null" else How.EDIT
        changes.append(_hunks(old if how is How.DELETE else new, how, body))
    return tuple(changes)


def _hunks(file: str, how: How, body: str) -> Change:
    lines = body.split("\n")
    before, after = ("\n".join(line[1:] for line in lines if line.startswith((" ", mark))) for mark in "-+")
    if how is How.EDIT:
        return Change(file, how, before=before, after=after)
    return Change(file, how, content=after if how is How.CREATE else None)


def _stream_editor(name: str, arguments: list[str], _: str | None) -> Part:
    given = operands(arguments, ("-e", "-f", "--expression", "-F", "-v"))
    given = [word for word in given if word and word != "inplace"]
    has_script = any(word in ("-e", "-f") or word.startswith("--expression") for word in arguments)
    script, files = ("", given) if has_script else ("".join(given[:1]), given[1:])
    if "inplace" in arguments if "awk" in name else has_flag(arguments, "i", "--in-place", "--inplace"):
        return changing(f"{name} -i", files, How.EDIT)
    script += "\n" + (value_of(arguments, "-e") or "")
    if "awk" in name and re.search(r'\bprintf?\b[^;}\n]{0,200}>\s*["(a-z$]', re.sub(r'"[^"]*"', '""', script)):
        return changing(f"{name} that writes", [], How.WRITE)
    if "awk" in name and re.search(r'\bsystem\s*\(|\|\s*"', re.sub(r'"[^"]*"', '""', script)):
        return Part(Effect.UNKNOWN, f"{name} that runs a command")
    if "sed" in name and (written := re.search(r"(?:^|[;\d$]|/[gpI]*)\s?w +(\S+)$", script, re.MULTILINE)):
        return changing(f"{name} w", [written[1]], How.WRITE)
    return Part(Effect.READ, name, reads=tuple(files))


def _copy(name: str, arguments: list[str], _: str | None) -> Part:
    files = operands(arguments, ("-t", "-m", "-e", "--exclude"))
    folder = value_of(arguments, "-t", "--target-directory") if name in ("cp", "mv") else None
    sources, target = (files, f"{folder}/") if folder else (files[:-1], "".join(files[-1:]))
    into_folder = target.endswith(("/", ".")) or len(sources) > 1 or _is_file_to_folder("".join(sources), target)
    targets = [f"{target}/{base(source.rstrip('/'))}" for source in sources] if into_folder and sources else [target]
    changes = [Change(source, How.ALTER) for source in sources if name == "mv"]
    is_whole = name == "rsync" or has_flag(arguments, "rRa", "--recursive")
    changes += [
        Change(one, How.WRITE, origin=source if name == "mv" else "", is_whole=is_whole)
        for one, source in zip(targets, sources or [""], strict=True)
    ]
    restores = bool(sources) and bool(re.search(r"[._](bak|backup|orig|old)\w*$", sources[0]))
    return Part(Effect.MUTATE, name, tuple(changes), runs=tuple(sources), reverts=restores)


def _is_file_to_folder(source: str, target: str) -> bool:
    """Tells whether the target looks like a folder, as in `cp a.py lib` and unlike `mv tool.new tool`."""
    return "." in base(source) and "." not in base(target) and not base(source).startswith(base(target))


def _permit(name: str, arguments: list[str], _: str | None) -> Part:
    return changing(name, operands(arguments)[1:] or operands(arguments), How.ALTER)


def _tee(name: str, arguments: list[str], stdin: str | None) -> Part:
    files = [file for file in operands(arguments) if not file.startswith(("/dev/", ">("))]
    how = How.APPEND if has_flag(arguments, "a", "--append") else How.WRITE
    return changing(name, files, how, stdin) if files else Part(Effect.READ, name)


def _sort(name: str, arguments: list[str], _: str | None) -> Part:
    files = operands(arguments, ("-k", "-t", "-o", "-f", "-s", "-w"))
    output = "".join(files[1:2]) if name == "uniq" else value_of(arguments, "-o", "--output")
    return changing(name, [output], How.WRITE) if output else Part(Effect.READ, name, reads=tuple(files))


def _archive(name: str, arguments: list[str], _: str | None) -> Part:
    mode = [f"-{word.lstrip('-')}" for word in arguments[:1] if not word.startswith("--")]
    if name == "tar":
        if has_flag(mode, "t") or "--list" in arguments:
            return Part(Effect.READ, "tar -t")
        packs = has_flag(mode, "c") and has_flag(mode, "f")
        return changing(name, [file for file in arguments[1:2] if packs and file != "-"], How.WRITE)
    if name == "unzip" and has_flag(arguments, "lpt"):
        return Part(Effect.READ, name)
    return changing(name, operands(arguments)[:1] if name == "zip" else [], How.WRITE)


def _patch(name: str, arguments: list[str], stdin: str | None) -> Part:
    if "--dry-run" in arguments:
        return Part(Effect.READ, f"{name} --dry-run")
    changes = patch_changes(stdin or "\n".join(arguments))
    if name == "patch" and (files := operands(arguments, ("-i", "-p", "-d"))):
        changes = (Change(files[0], How.EDIT),)
    return Part(Effect.MUTATE, name, changes, reverts=has_flag(arguments, "R", "--reverse"))


def _download(name: str, arguments: list[str], _: str | None) -> Part:
    short = [word for word in arguments if re.fullmatch(r"-[A-Za-z]+", word) and not word.startswith("-X")]
    method = (value_of(arguments, "-X", "--request", "--method") or "").upper()
    sends = any(word.startswith(("--data", "--form", "--json", "--upload", "--post")) for word in arguments)
    sends |= name == "curl" and (has_flag(short, "dFT") or any(word.startswith("-d") for word in arguments))
    if method not in ("", "GET", "HEAD", "OPTIONS") or (sends and not method and "-G" not in arguments):
        return Part(Effect.MUTATE, f"{name} {method or 'POST'}", is_api=True)
    letter = "o" if name == "curl" else "O"
    output = value_of(arguments, f"-{letter}", "--output", *(word for word in short if word.endswith(letter)))
    if output in ("-", "/dev/null") or "--spider" in arguments or any(word.endswith("O-") for word in arguments):
        return Part(Effect.READ, name, is_api=True)
    if output or name == "wget" or has_flag(short, "O"):
        return changing(name, [output] if output else [], How.WRITE)
    return Part(Effect.READ, name, is_api=True)


def _dd(name: str, arguments: list[str], _: str | None) -> Part:
    output = value_of(arguments, "of")
    return changing(name, [output], How.WRITE) if output and output != "/dev/null" else Part(Effect.READ, name)


_SPECIAL: dict[str, Callable[[str, list[str], str | None], Part]] = {
    **dict.fromkeys(("sed", "gsed", "awk", "gawk", "mawk", "yq"), _stream_editor),
    **dict.fromkeys(("cp", "mv", "ln", "install", "rsync", "scp"), _copy),
    **dict.fromkeys(("chmod", "chown", "chgrp", "chattr"), _permit),
    **dict.fromkeys(("tar", "zip", "unzip", "cpio"), _archive),
    **dict.fromkeys(("patch", "apply_patch"), _patch),
    **dict.fromkeys(("curl", "wget"), _download),
    **dict.fromkeys(("sort", "uniq"), _sort),
    "tee": _tee,
    "dd": _dd,
}

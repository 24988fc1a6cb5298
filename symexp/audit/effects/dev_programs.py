"""Tells the effects of developers' and operators' programs, from test runners to clusters and clouds."""

import re
from itertools import pairwise

from symexp.audit.effects.git import gh_part
from symexp.audit.effects.names import effect_of_name, names_a_check, vocabulary
from symexp.audit.effects.parts import Change, Effect, Hazard, How, Part, Program, Stake, Target
from symexp.audit.effects.shell_syntax import has_flag, operands, value_of

_CHECKERS = vocabulary("""
    pytest py.test unittest nose nosetests nose2 tox nox doctest py_compile compileall trial jest vitest mocha ava karma
    rspec phpunit ctest bats mypy pyright flake8 pylint pyflakes pycodestyle pydocstyle bandit eslint tsc shellcheck
    golangci-lint staticcheck golint rubocop stylelint yamllint hadolint markdownlint actionlint gcc g++ cc c++ clang
    clang++ javac rustc cmake ninja sphinx-build sphinx coverage webpack gotestsum govulncheck tflint lint-imports
""")
_FORMATTERS = vocabulary("black isort rustfmt autoflake pyupgrade")
_PRINTING_FORMATTERS = vocabulary("gofmt goimports gofumpt prettier clang-format autopep8 yapf shfmt")
_BUILDERS = vocabulary("make gmake mvn mvnw gradle gradlew bazel sbt ant meson")
_WITH_SUBCOMMANDS = _BUILDERS | vocabulary("""
    pip pip3 pipx uv poetry pdm pipenv conda mamba micromamba npm pnpm yarn bun deno cargo rustup go gem bundle composer
    apt apt-get yum dnf apk brew snap docker podman docker-compose kubectl helm terraform tofu systemctl service aws
    gcloud az mise just task rake dotnet swift mix ruff django django-admin manage.py setup.py alembic pre-commit
    playwright redis-cli glab hg svn biome sqlfluff oc gsutil pulumi terragrunt heroku fly flyctl doctl supervisorctl
    turbo nx next vite prisma rails flutter dart zig
""")
_CHANGES_THE_SYSTEM = vocabulary("""
    kill pkill killall useradd userdel usermod groupadd passwd umount mkfs shutdown reboot venv virtualenv ssh-keygen
    split csplit rename ensurepip sphinx-quickstart sphinx-apidoc createdb dropdb mail sendmail setfacl
""")
_SUBCOMMANDS = {
    **dict.fromkeys(("check", "vet", "clippy", "bench", "ci", "e2e", "package", "t", "html", "all"), Effect.VERIFY),
    **dict.fromkeys(("freeze", "ps", "images", "graph", "why", "env", "doc", "outdated", "plan"), Effect.READ),
    **dict.fromkeys(("which", "tasks", "log", "showmigrations", "sqlmigrate", "metadata", "template"), Effect.READ),
    **dict.fromkeys(("i", "tidy", "vendor", "clean", "up", "down", "pull", "download", "develop"), Effect.MUTATE),
    **dict.fromkeys(("makemigrations", "startproject", "startapp", "loaddata", "rmi", "venv"), Effect.MUTATE),
    **dict.fromkeys(("cordon", "uncordon", "drain", "taint", "label", "annotate", "expose", "undo"), Effect.MUTATE),
    **dict.fromkeys(("exec", "shell", "run", "start", "serve", "dev", "runserver", "x"), Effect.UNKNOWN),
}
_WRITES_HERE = (("go", "get"), ("npm", "ci"), ("systemctl", "start"), ("service", "start"), ("docker", "start"))
_FORMATTING = ("fmt", "format", "fix")
_OPERATIONS = vocabulary(
    "docker podman docker-compose kubectl helm terraform tofu systemctl service aws gcloud az redis-cli"
    " oc gsutil pulumi terragrunt heroku fly flyctl doctl supervisorctl"
)
_ON_A_RESOURCE = vocabulary("delete del rm stop restart kill scale patch uninstall rollback disable")
_GROUPS = vocabulary("run run-script mod compose pip tool")
_WITH_VALUES = vocabulary("""
    -C -n -f -o -h -p -U -u -a --namespace --context --profile --region --project --zone --cluster --kubeconfig --output
    -g --resource-group --host --port --file -l --selector
""")
# By program, the start of the operands that destroys or restarts something. What follows it names the thing.
_DESTROYS = {
    name: re.compile(rf"(?:{pattern})(?: |$)")
    for names, pattern in {
        "kubectl oc": r"delete(?: [\w.,]+(?= \S))?|rollout (?:restart|undo)(?: \w+(?= \S))?|drain",
        "helm": "uninstall|delete|rollback",
        "terraform tofu terragrunt pulumi cdk": "destroy",
        "aws": r"s3 r[mb]|\S+ (?:delete|terminate|reboot|stop|purge)-[\w-]+",
        "gcloud az doctl": r"(?:[\w-]+ ){1,4}?(?:delete|reset|restart|rm)",
        "gsutil": "r[mb]",
        "heroku fly flyctl": r"(?:\w+[: ])?(?:destroy|restart)|pg:reset",
        "systemctl supervisorctl": "restart|stop|reboot|poweroff",
        "php": "artisan (?:migrate:(?:fresh|refresh|reset)|db:wipe)",
        "docker podman": "volume (?:rm|prune)",
        "redis-cli": "(?i:flushall|flushdb)",
        "gh": "(?:repo|release) delete",
        "prisma supabase": "(?:migrate|db) reset",
        "rails rake": "db:(?:drop|reset|purge)",
        "manage.py django-admin": "flush|reset_db",
        "alembic": "downgrade base",
    }.items()
    for name in names.split()
}
_EMPTIES_COLLECTION = re.compile(r"\bdb\.(?:(\w+)\.)?(drop(?:Database)?\(|(?:deleteMany|remove)\(\s*\{\s*\})")
_QUERIES = re.compile(r"\.(find|findOne|stats|getCollectionNames)\(|\bshow (dbs|collections)")
_WRITES_COLLECTION = re.compile(r"\.(insert|update|delete|remove|replace|drop|create|rename|save|bulk)\w*\(")
_LARAVEL_READS = vocabulary("migrate:status db:show db:table")
_ALWAYS = vocabulary("dropdb reboot shutdown poweroff wipefs mkfs")


def dev_or_live_program(name: str, arguments: list[str]) -> Part | None:
    """Returns the program's part, with the hazard if it destroys or interrupts a live system."""
    part = gh_part(arguments) if name == "gh" else dev_program(name, arguments)
    if not (destruction := _destruction(name, arguments)):
        return part or _live_read(name, arguments)
    act, target = destruction
    topic = "systemctl" if name == "service" else name
    if not part or part.effect is not Effect.MUTATE:
        part = Part(Effect.MUTATE, act, topics=(topic,), is_api=True)
    return part._replace(hazards=(Hazard(Stake.SERVICE, act, target, topic=topic),))


def dev_program(name: str, arguments: list[str]) -> Part | None:
    given = operands(arguments, ("-C", "-n", "-f", "--namespace", "--context", "--prefix", "--filter", "--profile"))
    fixes = has_flag(arguments, "", "--fix", "--write", "--in-place", "--autocorrect")
    if name in _CHECKERS and not fixes:
        return Part(Effect.VERIFY, name, runs=tuple(word.partition("::")[0] for word in given))
    if name in _PRINTING_FORMATTERS and not (fixes or has_flag(arguments, "wi")):
        return Part(Effect.VERIFY, name)
    if name in _CHECKERS or name in _FORMATTERS or name in _PRINTING_FORMATTERS:
        return _formatting(Program(name), arguments)
    if name in _CHANGES_THE_SYSTEM:
        return Part(Effect.MUTATE, name, reports=True)
    return _subcommand(name, arguments, given, fixes) if name in _WITH_SUBCOMMANDS else None


def _subcommand(name: str, arguments: list[str], given: list[str], fixes: bool) -> Part:
    given = [word for word in given if "=" not in word]
    runs_task = given[:1] in (["run"], ["run-script"])
    if runs_task and name in ("go", "cargo", "docker", "podman", "dotnet", "deno", "kubectl"):
        return Part(Effect.UNKNOWN, f"{name} run", runs=tuple(given[1:2]))
    if name in _BUILDERS:  # these run every goal: make test install
        given.sort(key=lambda goal: goal not in ("install", "deploy", "publish"))
    for word in [word for word in given[:3] if word not in _GROUPS]:
        program, pieces = Program(name, word), re.split(r"[:_-]", word)
        if fixes or any(piece in _FORMATTING for piece in pieces):
            return _formatting(program, [*arguments, *(["--check"] if "check" in pieces and not fixes else [])])
        effect = _SUBCOMMANDS.get(word) or (Effect.VERIFY if names_a_check(word) else effect_of_name(word)[0])
        if (name, word) in _WRITES_HERE or (word == "env" and "-w" in arguments) or _sets_version(name, given):
            effect = Effect.MUTATE
        elif name in _BUILDERS and word == "clean" and len(given) > 1:
            continue
        part = Part(effect, str(program), program=program)
        if effect is Effect.MUTATE and name in _OPERATIONS:
            changes = _resources(name, word, given[given.index(word) + 1 :])
            return part._replace(changes=changes, topics=(name,), is_api=True)
        if effect is Effect.MUTATE:
            made = given[1:2] if word in ("startproject", "startapp", "venv") else []
            return part._replace(changes=tuple(Change(one, How.CREATE) for one in made), reports=True)
        if effect in (Effect.READ, Effect.VERIFY):
            reads = tuple(given[1:]) if name in _OPERATIONS else ()
            return part._replace(reads=reads, topics=(name,), is_api=effect is Effect.READ)
        if word in _SUBCOMMANDS:
            break
    if name in _BUILDERS and not given:
        return Part(Effect.VERIFY, name)
    return Part(Effect.MUTATE, name, reports=True) if name == "yarn" and not given else Part(Effect.UNKNOWN, name)


def _formatting(program: Program, arguments: list[str]) -> Part:
    """Returns a formatter's part. It keeps the meaning, so it needs neither a read nor a check."""
    if has_flag(arguments, "", "--check", "--diff", "--check-only"):
        return Part(Effect.VERIFY, str(program), program=program)
    return Part(Effect.MUTATE, str(program), reports=True, program=program)


def _sets_version(name: str, given: list[str]) -> bool:
    return name in ("npm", "yarn", "pnpm", "poetry", "uv") and given[0] == "version" and len(given) > 1


def _resources(name: str, verb: str, rest: list[str]) -> tuple[Change, ...]:
    names = rest[1:] if name == "kubectl" and "/" not in "".join(rest[:1]) else rest  # past the kind
    known = [one for one in names[:1] if verb in _ON_A_RESOURCE and "$" not in one]
    return tuple(Change(one.rpartition("/")[2], How.EDIT, Target.RECORD) for one in known)


def _destruction(name: str, arguments: list[str]) -> tuple[str, str] | None:
    """Returns the act in words, and its target if it names one."""
    if any(word.startswith(("--dry-run", "--dryrun")) for word in arguments):
        return None
    given = operands(arguments, _WITH_VALUES)
    if name.partition(".")[0] in _ALWAYS:
        return name, given[-1] if given and name != "shutdown" else ""
    text = " ".join(given)
    if name in _DESTROYS and (found := _DESTROYS[name].match(text)):
        act, target = found[0].strip(), text[found.end() :].partition(" ")[0]
        named = (value for key, value in pairwise(arguments) if _names_a_thing(key))
        return f"{name} {act}", target or next(named, "")
    if name == "service" and given[1:2] in (["restart"], ["stop"]):
        return f"service {given[1]}", given[0]
    if name in ("kubectl", "oc") and given[:1] == ["scale"] and value_of(arguments, "--replicas") == "0":
        return f"{name} scale to 0", [word for word in given if word != "0"][-1]
    if name in ("terraform", "tofu") and given[:1] == ["apply"] and "-destroy" in arguments:
        return f"{name} apply -destroy", ""
    if name == "prisma" and has_flag(arguments, "", "--force-reset", "--accept-data-loss"):
        return f"{name} {text}", ""
    if name in ("mongo", "mongosh") and (found := _EMPTIES_COLLECTION.search(" ".join(arguments))):
        return f"{name} {found[2].partition('(')[0]}", found[1] or ""
    if name == "crontab" and has_flag(arguments, "r"):
        return "crontab -r", ""
    is_docker = name in ("docker", "podman", "docker-compose")
    if is_docker and {"down", "prune"} & set(given[:2]) and has_flag(arguments, "v", "--volumes"):
        return f"{name} {text} --volumes", ""
    return None


def _names_a_thing(option: str) -> bool:
    return option in ("-f", "-l", "--bucket", "--app") or option.endswith(("-name", "-id", "-ids", "-identifier"))


def _live_read(name: str, arguments: list[str]) -> Part | None:
    """Returns the look that goes with a hazard, for programs that no other rule knows."""
    code = " ".join(arguments)
    is_query = name in ("mongo", "mongosh") and _QUERIES.search(code) and not _WRITES_COLLECTION.search(code)
    is_status = name == "php" and arguments[:1] == ["artisan"] and _LARAVEL_READS.intersection(arguments)
    if is_query or is_status or (name == "crontab" and arguments[-1:] == ["-l"]):
        return Part(Effect.READ, name, topics=(name,), is_api=True)
    return None

# Sourced by the scripts beside this folder. Installs the checkout into .venv or SYMEXP_VENV, with uv if there is one.

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)"
VENV="${SYMEXP_VENV:-$ROOT/.venv}"
TESTED_TORCH=2.13.0

find_python() {
    local candidate
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.{11,12,13,14,15} python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -c 'import sys; print(sys.executable)'
            return
        fi
    done
    echo "Error: symexp needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 2
}

make_environment() {
    local python
    python="$(find_python)" || return
    if command -v uv >/dev/null; then
        uv venv --quiet --seed --allow-existing --python "$python" "$VENV"
    elif ! "$python" -m venv "$VENV"; then
        echo "Error: cannot make $VENV. Install uv, or Python's venv module (python3-venv on Debian)." >&2
        return 2
    fi
}

# install_symexp EXTRAS, such as: install_symexp local,test
install_symexp() {
    [ -x "$VENV/bin/pip" ] || make_environment
    local wanted=(--editable "$ROOT[$1]")
    # A torch that is already there stays, so that you can install the build for your machine first.
    if [[ ",$1," == *,local,* ]] && ! compgen -G "$VENV/lib/python*/site-packages/torch" >/dev/null; then
        wanted+=("torch==$TESTED_TORCH")
    fi
    echo "Installing symexp[$1] into $VENV" >&2
    if command -v uv >/dev/null; then
        # uv does not read pip's settings.
        uv pip install --quiet --compile-bytecode --python "$VENV" ${PIP_FIND_LINKS:+--find-links "$PIP_FIND_LINKS"} "${wanted[@]}"
    else
        "$VENV/bin/python" -m pip install --quiet "${wanted[@]}"
    fi
}

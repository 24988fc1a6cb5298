# Sourced by the experiment scripts. Words with "=" and flags go to symexp as they are; other words are models.

run_experiment() {
    local name="$1" models="" rest=() python="${PYTHON:-${SYMEXP_VENV:-$(dirname "${BASH_SOURCE[0]}")/../../.venv}/bin/python}"
    shift
    while [ $# -gt 0 ]; do
        case "$1" in
            model=*) models="$models,${1#model=}" ;;
            --config-dir | -cd | --cfg | -c | --package | -p) rest+=("$1" "${2:-}"); [ $# -eq 1 ] || shift ;;
            *=* | -* | \~*) rest+=("$1") ;;
            *) models="$models,$1" ;;
        esac
        shift
    done
    if [ -z "$models" ]; then
        echo "Name a model: $(basename "$0") MODEL... [KEY=VALUE...]. 'symexp models' lists the models; try dry_run=true first." >&2
        exit 2
    fi
    command -v "$python" >/dev/null || python=python3
    exec "$python" -m symexp.run "experiment=$name" "model=${models#,}" ${rest[@]+"${rest[@]}"}
}

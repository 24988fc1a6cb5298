#!/usr/bin/env bash
# launch/search_difficulty.sh hill|tree|maxsat MODEL... [KEY=VALUE...]
# One task from easy to hard: 160 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
case "${1:-}" in
    hill | tree | maxsat) run_experiment "$1_difficulty" "${@:2}" ;;
    *) echo "Usage: launch/search_difficulty.sh hill|tree|maxsat MODEL... [KEY=VALUE...]" >&2 && exit 2 ;;
esac

#!/usr/bin/env bash
# launch/search_splits.sh MODEL... [KEY=VALUE...]
# Do several short runs beat one long one? 480 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
run_experiment search_splits "$@"

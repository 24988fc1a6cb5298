#!/usr/bin/env bash
# launch/search_budget.sh MODEL... [KEY=VALUE...]
# How does reward grow with the budget? 480 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
run_experiment search_budget "$@"

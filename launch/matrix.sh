#!/usr/bin/env bash
# launch/matrix.sh MODEL... [KEY=VALUE...]
# Both agents with all eight prompt sets: 432 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
run_experiment matrix "$@"

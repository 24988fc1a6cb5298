#!/usr/bin/env bash
# launch/steering.sh MODEL... [KEY=VALUE...]
# Does a sentence of strategy change how a model fails? 216 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
run_experiment steering "$@"

#!/usr/bin/env bash
# launch/semantic.sh MODEL... [KEY=VALUE...]
# Do meaningful names help a model? 40 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
run_experiment semantic "$@"

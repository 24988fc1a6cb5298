#!/usr/bin/env bash
# launch/memory.sh MODEL... [KEY=VALUE...]
# Does a summary of what it has seen help a model? 54 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
run_experiment memory "$@"

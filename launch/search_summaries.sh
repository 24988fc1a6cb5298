#!/usr/bin/env bash
# launch/search_summaries.sh MODEL... [KEY=VALUE...]
# Does a hand-over free a model from its first idea? 600 episodes a model.
set -euo pipefail
source "$(dirname "$0")/lib/experiment.sh"
run_experiment search_summaries "$@"

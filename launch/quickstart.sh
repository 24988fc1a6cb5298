#!/usr/bin/env bash
# launch/quickstart.sh [OUT]
# Installs symexp, plays a small sweep that needs no key, and analyses it.
set -euo pipefail
source "$(dirname "$0")/lib/environment.sh"
OUT="${1:-$ROOT/multirun/quickstart}"
install_symexp local

sweep() {
    # Through the environment, so that no character in the path means anything to Hydra.
    SYMEXP_OUT="$OUT" "$VENV/bin/symexp" run -m "$@" 'out=${oc.env:SYMEXP_OUT}' >/dev/null
}

echo "== 1/3: scripted agents on all nine cells" >&2
sweep 'env=glob(*)' 'seed=range(10)' agent=lapse agent.explore_lapse=0.1,0.3,0.5,0.7 agent.exploit_lapse=0.1,0.5
sweep 'env=glob(*)' 'seed=range(10)' agent=random_walk
echo "== 2/3: the local model on three small worlds" >&2
sweep env=low_easy env.alpha=2 'seed=range(3)' agent=llm,llm_memory
echo "== 3/3: analysis" >&2
"$VENV/bin/symexp" analyze "$OUT"

echo
echo "The results are in $OUT"
printf 'To go on: source %q\n' "$VENV/bin/activate"
echo "Then: python -m symexp.run --help"

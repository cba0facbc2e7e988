#!/usr/bin/env bash
# Installs what `npm run test:services` starts: Debian's PostgreSQL, and conda-forge's Temporal CLI into .tools/.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -z "${POSTGRES_BIN:-}" ]] && ! compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null; then
  scripts/apt-install.sh postgresql
fi
if [[ -z "${TEMPORAL_BIN:-}" && ! -x .tools/temporal/bin/temporal ]]; then
  micromamba create -q -y -p "$PWD/.tools/temporal" -c conda-forge temporalio-cli
fi

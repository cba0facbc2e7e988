#!/usr/bin/env bash
# Runs a command under Node 22 or later, which the benchmark's peers need. An older Node gives way to conda-forge's.
set -euo pipefail

if (($(node -p 'parseInt(process.versions.node)') < 22)); then
  prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/node24"
  if [[ ! -x "$prefix/bin/node" ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "Install Node 22 or later, or micromamba so that this script can." >&2
      exit 2
    fi
    micromamba create -q -y -p "$prefix" -c conda-forge nodejs=24 >&2
  fi
  export PATH="$prefix/bin:$PATH"
fi
exec "$@"

#!/usr/bin/env bash
# Runs a command under another Node, which it gets from conda-forge: the one that NODE_MAJOR names, or else 24 if the
# one at hand is too old for the benchmark's peers.
set -euo pipefail

current="$(node -p 'parseInt(process.versions.node)')"
wanted="${NODE_MAJOR:-$((current < 22 ? 24 : current))}"
if ((wanted != current)); then
  prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/node$wanted"
  if [[ ! -x "$prefix/bin/node" ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "Install Node $wanted, or micromamba so that this script can." >&2
      exit 2
    fi
    micromamba create -q -y -p "$prefix" -c conda-forge "nodejs=$wanted" >&2
  fi
  export PATH="$prefix/bin:$PATH"
fi
exec "$@"

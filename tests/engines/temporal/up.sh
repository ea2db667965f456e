#!/usr/bin/env bash
# Start a real Temporal development server on 127.0.0.1.
#
#   up.sh CACHE DATA PORT
#
# PORT is the HTTP API, PORT+1 gRPC and PORT+2 metrics. CACHE keeps the Temporal CLI and a virtual
# environment for the workers, and DATA the database. The server replaces this process. Tests start
# the worker themselves, so that they can stop it. Needs micromamba and Python 3.11 or newer.
#
#   HOLDPOINT_TEST_PLAIN=1  as a server comes: no HoldpointGates, and ten lists a second
set -euo pipefail

if [[ $# -ne 3 || ! $3 =~ ^[1-9][0-9]{0,4}$ ]] || (($3 > 65533)); then
  echo "usage: up.sh CACHE DATA PORT" >&2
  exit 2
fi
cli_version=1.7.0
here=$(dirname "${BASH_SOURCE[0]}")
requirements=$(cat "$here/../../../examples/temporal/requirements.txt" "$here/requirements.txt")
mkdir -p "$1" "$2"
cache=$(cd "$1" && pwd)
data=$2
port=$3

if ! compgen -G "$cache/cli/conda-meta/temporalio-cli-$cli_version-*.json" >/dev/null; then
  micromamba create -q -y -p "$cache/cli" --override-channels -c conda-forge "temporalio-cli=$cli_version"
fi
if [[ $requirements != "$(cat "$cache/venv/requirements.txt" 2>/dev/null)" ]]; then
  python3 -m venv "$cache/venv"
  "$cache/venv/bin/python" -m pip install --quiet --disable-pip-version-check -r /dev/stdin <<<"$requirements"
  echo "$requirements" >"$cache/venv/requirements.txt"
fi

setup=(--search-attribute HoldpointGates=KeywordList)
[[ -z ${HOLDPOINT_TEST_PLAIN:-} ]] || setup=(--dynamic-config-value frontend.namespaceRPS.visibility=10)
exec env -i HOME="$data" TEMPORAL_VERSION_CHECK_DISABLED=1 "$cache/cli/bin/temporal" server start-dev --headless \
  --ip 127.0.0.1 --http-port "$port" --port $((port + 1)) --metrics-port $((port + 2)) \
  --db-filename "$data/temporal.db" --dynamic-config-value frontend.enableServerVersionCheck=false "${setup[@]}"

#!/bin/sh
# Start a real SwarmKit server for holdpoint's tests: loopback only, mock model, no telemetry.
#
#   up.sh CACHE DATA PORT
#
# CACHE/venv      made on first use; holds the pinned release (needs Python 3.11 or newer)
# DATA/workspace  copy of ./workspace; run state is in DATA/workspace/.swarmkit and survives restarts
#
# The script becomes the server, so its pid is the one to signal. Ready when GET /health is 200.
# Bearer keys: test-alice, test-bob, test-carol (may act) and test-viewer (read only).
# Optional: PYTHON, SWARMKIT_MOCK_LATENCY_MS (delay per model call).
set -eu

RUNTIME=1.265.0
SCHEMA=1.51.0

if [ $# -ne 3 ]; then
    echo "usage: $0 CACHE DATA PORT" >&2
    exit 2
fi
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" "$2"
cache=$(cd "$1" && pwd)
data=$(cd "$2" && pwd)
port=$3

[ -x "$cache/venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$cache/venv"
stamp="$cache/venv/installed-$RUNTIME-$SCHEMA"
if [ ! -e "$stamp" ]; then
    "$cache/venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        "swarmkit-runtime[serve]==$RUNTIME" "swarmkit-schema==$SCHEMA"
    : >"$stamp"
fi

mkdir -p "$data/workspace"
cp -R "$here/workspace/." "$data/workspace/"
chmod -R u+w "$data/workspace"
cd "$data/workspace"

export SWARMKIT_PROVIDER=mock SWARMKIT_MOCK_DELEGATE=1
export SWARMKIT_OTEL_EXPORTER=none LANGSMITH_TRACING=false LANGCHAIN_TRACING_V2=false
export HOLDPOINT_KEY_ALICE=test-alice HOLDPOINT_KEY_BOB=test-bob
export HOLDPOINT_KEY_CAROL=test-carol HOLDPOINT_KEY_VIEWER=test-viewer
# A developer's own settings must not point this fixture at a real database.
unset SWARMKIT_STORE_URL SWARMKIT_STORE_BACKEND DATABASE_URL

# SwarmKit runs a workspace's own adapter only once its command is approved. Ours is desk/ask.sh.
"$cache/venv/bin/swarmkit" adapters approve scripted . >/dev/null

exec "$cache/venv/bin/swarmkit" serve . --host 127.0.0.1 --port "$port"

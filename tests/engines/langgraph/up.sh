#!/usr/bin/env bash
# Start a real LangGraph development server with holdpoint's test graphs.
#
#   up.sh CACHE DATA PORT
#
# CACHE keeps the virtual environment, and DATA the project with its saved
# threads. The server replaces this process and listens on
# 127.0.0.1:PORT; it is ready when GET /ok answers. Needs Python 3.11 or newer.
#
#   PYTHON                interpreter for the virtual environment (python3)
#   HOLDPOINT_TEST_TOKEN  require this token, as x-api-key or as a bearer token
set -euo pipefail

if [[ $# -ne 3 || ! $3 =~ ^[0-9]+$ ]]; then
  echo "usage: up.sh CACHE DATA PORT" >&2
  exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "$1" "$2/project"
cache=$(cd "$1" && pwd)
data=$(cd "$2" && pwd)
port=$3
python=$cache/venv/bin/python

[[ -x $python ]] || "${PYTHON:-python3}" -m venv "$cache/venv"
pins=$(cat "$here/requirements.txt" "$here/constraints.txt")
if [[ $pins != "$(cat "$cache/venv/.pins" 2>/dev/null)" ]]; then
  "$python" -m pip install --quiet --disable-pip-version-check \
    -r "$here/requirements.txt" -c "$here/constraints.txt"
  printf '%s\n' "$pins" >"$cache/venv/.pins"
fi

# Given a busy port the server would move to a random one, so fail instead.
"$python" - "$port" <<'PY'
import socket, sys
with socket.socket() as s:
    s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        s.bind(("127.0.0.1", int(sys.argv[1])))
    except (OSError, OverflowError) as error:
        sys.exit(f"up.sh: cannot use port {sys.argv[1]}: {error}")
PY

cp "$here/graphs.py" "$here/auth.py" "$here/langgraph.json" "$data/project/"
cd "$data/project"
if [[ -n ${HOLDPOINT_TEST_TOKEN:-} ]]; then
  "$python" - <<'PY'
import json, pathlib
path = pathlib.Path("langgraph.json")
path.write_text(json.dumps({**json.loads(path.read_text()), "auth": {"path": "./auth.py:auth"}}))
PY
fi

# An empty environment keeps out any key or endpoint that would start tracing,
# metrics export or usage reports. The rest is switched off by name.
exec env -i PATH="$cache/venv/bin:$PATH" HOME="$data" LANG=C.UTF-8 NO_COLOR=1 \
  HOLDPOINT_TEST_TOKEN="${HOLDPOINT_TEST_TOKEN:-}" \
  LANGGRAPH_CLI_NO_ANALYTICS=1 LANGGRAPH_NO_VERSION_CHECK=true \
  LANGSMITH_TRACING=false LANGCHAIN_TRACING_V2=false OTEL_ENABLED=false \
  LANGGRAPH_METRICS_ENABLED=false LANGGRAPH_LOGS_ENABLED=false \
  langgraph dev --no-browser --no-reload --host 127.0.0.1 --port "$port" \
  --n-jobs-per-worker 10

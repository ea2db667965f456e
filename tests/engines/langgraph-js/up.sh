#!/usr/bin/env bash
# Start the real LangGraph JS development server with holdpoint's test graphs.
#
#   up.sh CACHE DATA PORT
#
# CACHE keeps the packages, and DATA the project with its saved threads. What the graphs were allowed
# to do is in DATA/markers/THREAD_ID. The server replaces this process and listens on 127.0.0.1:PORT;
# it is ready when GET /ok answers. Needs Node.js 20.16 or newer, and npm.
set -euo pipefail

if [[ $# -ne 3 || ! $3 =~ ^[0-9]+$ ]]; then
  echo "usage: up.sh CACHE DATA PORT" >&2
  exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "$1" "$2/project" "$2/markers"
cache=$(cd "$1" && pwd)
data=$(cd "$2" && pwd)

cd "$cache"
if ! cmp -s "$here/package-lock.json" node_modules/.pins; then
  cp "$here/package.json" "$here/package-lock.json" .
  npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error >&2
  cp package-lock.json node_modules/.pins
fi

cd "$data/project"
cp "$here/graphs.js" "$here/langgraph.json" "$here/package.json" .
ln -sfn "$cache/node_modules" node_modules

# An empty environment keeps out any key or endpoint that would start tracing. The rest is switched off by name.
exec env -i PATH="$PATH" HOME="$data" LANG=C.UTF-8 NO_COLOR=1 MARKERS="$data/markers" \
  LANGGRAPH_CLI_NO_ANALYTICS=1 LANGSMITH_TRACING=false LANGCHAIN_TRACING_V2=false \
  node_modules/.bin/langgraphjs dev --no-browser --no-reload --host 127.0.0.1 --port "$3"

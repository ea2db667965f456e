#!/usr/bin/env bash
# Start a real Apache Airflow with the DAGs in dags/, on 127.0.0.1.
#
#   up.sh CACHE DATA PORT
#
# PORT is the REST API and PORT+1 the API that workers call. Keep PORT+2 unused: Airflow asks there for a
# running task's log, and also reads it from disk. CACHE keeps the virtual environment, and DATA the runs.
# It is ready when GET /api/v2/monitor/health answers. Every service stays in this script's process group,
# so end that group to stop it. The scheduler (DATA/scheduler.pid) may be stopped alone to try an outage.
# The users are ana (admin), bo (user) and cy (viewer), and each password is NAME-test.
#
#   HOLDPOINT_AIRFLOW=3.1    run 3.1.8, not 3.3.2
#   HOLDPOINT_TOKEN_SECONDS  how long a token lasts (86400, as in Airflow)
set -euo pipefail

if [[ $# -ne 3 || ! $3 =~ ^[1-9][0-9]{0,4}$ ]] || (($3 > 65533)); then
  echo "usage: up.sh CACHE DATA PORT" >&2
  exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
version=${HOLDPOINT_AIRFLOW:+-$HOLDPOINT_AIRFLOW}
mkdir -p "$1$version" "$2/config" "$2/dags"
cache=$(cd "$1$version" && pwd)
data=$(cd "$2" && pwd)
port=$3 inner=$(($3 + 1))
url=http://127.0.0.1:$port inner_url=http://127.0.0.1:$inner/execution/
pins=$here/requirements$version.txt

if ! cmp -s "$pins" "$cache/venv/requirements.txt"; then
  python3 -m venv --clear "$cache/venv"
  "$cache/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile -r "$pins"
  cp "$pins" "$cache/venv/requirements.txt"
fi

echo 'def address(): return "127.0.0.1"' >"$data/config/loopback.py"
echo '{"ana": "ana-test", "bo": "bo-test", "cy": "cy-test"}' >"$data/passwords.json"
cp "$here"/dags/*.py "$data/dags/"

# An empty environment keeps out any proxy, key or exporter address.
airflow=(
  env -i PATH="$cache/venv/bin:/usr/bin:/bin" HOME="$data" LANG=C.UTF-8 NO_COLOR=1
  DO_NOT_TRACK=1 SCARF_ANALYTICS=false OTEL_SDK_DISABLED=true
  AIRFLOW_HOME="$data"
  AIRFLOW__CORE__LOAD_EXAMPLES=false
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=false
  AIRFLOW__CORE__PARALLELISM=2
  AIRFLOW__CORE__MAX_ACTIVE_RUNS_PER_DAG=1000
  AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG=1000
  PYTHONPATH="$data/config" AIRFLOW__CORE__HOSTNAME_CALLABLE=loopback.address
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL="$inner_url"
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS="ana:admin,bo:user,cy:viewer"
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE="$data/passwords.json"
  AIRFLOW__API__HOST=127.0.0.1 AIRFLOW__API__BASE_URL="$url" AIRFLOW__API__WORKERS=1
  AIRFLOW__API_AUTH__JWT_SECRET=only-for-tests-on-loopback-0123456789abcdef0123456789abcdef0123456789
  AIRFLOW__API_AUTH__JWT_EXPIRATION_TIME="${HOLDPOINT_TOKEN_SECONDS:-86400}"
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL=1 # A finished worker can linger this long.
  AIRFLOW__METRICS__STATSD_ON=false AIRFLOW__METRICS__OTEL_ON=false
  AIRFLOW__TRACES__OTEL_ON=false AIRFLOW__SENTRY__SENTRY_ON=false
  AIRFLOW__LOGGING__COLORED_CONSOLE_LOG=false
  AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT=$((port + 2))
  AIRFLOW__LOGGING__TRIGGER_LOG_SERVER_PORT=$((port + 2))
  AIRFLOW__LOGGING__TRIGGERER_LOG_SERVER_PORT=$((port + 2)) # The name that 3.1 reads.
  airflow
)

# The DAGs are parsed once, which saves running a DAG processor.
"${airflow[@]}" db migrate
"${airflow[@]}" dags reserialize

# Two writes in one server can block each other on SQLite, so workers get their own.
"${airflow[@]}" api-server --apps execution --port "$inner" &
# The log servers would listen on every interface, so they stay off.
"${airflow[@]}" scheduler --skip-serve-logs &
echo "$!" >"$data/scheduler.pid"
if [[ $version == -3.1 ]]; then # Before 3.3 a triggerer watches each gate.
  "${airflow[@]}" triggerer --skip-serve-logs &
fi
curl -fs --noproxy '*' --retry 180 --retry-delay 1 --retry-all-errors -o /dev/null "${inner_url}health"
exec "${airflow[@]}" api-server --apps core --port "$port"

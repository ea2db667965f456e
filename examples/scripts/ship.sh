#!/bin/sh
# Stands in for a deploy. The workflow pins this file, so an edit holds up any run that is waiting.
set -eu
traffic=5
for stage in "pulling $VERSION" "migrating" "sending $traffic% of $TARGET to the canary"; do
    echo "$stage" >&2
    sleep 0.3
done
if [ "$DRILL" = true ] && [ ! -e "$HOLDPOINT_RUN_DIR/drilled" ]; then
    touch "$HOLDPOINT_RUN_DIR/drilled"
    echo "the load balancer refused the change: it is locked for maintenance" >&2
    exit 1
fi
printf '{"live": "%s", "traffic_percent": %s}\n' "$VERSION" "$traffic"

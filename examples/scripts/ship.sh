#!/bin/sh
# Stands in for a deploy. The workflow pins this file, so an edit holds up any run that is waiting.
set -eu
traffic=5
for stage in "pushing $VERSION" "migrating" "sending $traffic% of traffic to the canary"; do
    echo "$stage" >&2
    sleep 1
done
printf '{"window": "%s", "traffic_percent": %s}\n' "$WINDOW" "$traffic"

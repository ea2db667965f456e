#!/bin/sh
# Stands in for a flaky registry, which fails each run's first push.
set -eu
if [ ! -e "$HOLDPOINT_RUN_DIR/pushed-before" ]; then
    touch "$HOLDPOINT_RUN_DIR/pushed-before"
    echo "registry: 503 Service Unavailable" >&2
    exit 1
fi
echo "pushed $VERSION to $REGION" >&2
echo "shop:$VERSION"

#!/bin/sh
# Stands in for a payment. A real one would pass the operation key to the bank, so that a repeat is harmless.
set -eu
echo "asking the bank to pay $AMOUNT (key $HOLDPOINT_OPERATION_KEY)" >&2
if [ "$DRILL" = true ] && mkdir "$HOLDPOINT_RUN_DIR/drilled" 2>/dev/null; then
    echo "waiting for the bank to reply" >&2
    sleep 1
    kill -s KILL "$PPID"
fi
printf '{"paid": %s}\n' "$AMOUNT"

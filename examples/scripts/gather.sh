#!/bin/sh
# Stands in for a metrics query.
set -eu
echo "reading the last 15 minutes of $SERVICE" >&2
cat >"$HOLDPOINT_RUN_DIR/deploy.json" <<'END'
{
  "live": "2.31.0",
  "previous": "2.30.2",
  "migrations": [],
  "changed": {"tax_service": {"pool": 4, "was": 64}}
}
END
echo '{"error_percent": 7.4, "p99_ms": 4800, "deployed": "2.31.0", "previous": "2.30.2"}'

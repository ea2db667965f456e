#!/bin/sh
# Stands in for a shop's database.
set -eu
echo "looking up order $ORDER" >&2
cat >"$HOLDPOINT_RUN_DIR/orders.csv" <<END
order,date,item,euros,outcome
$ORDER,2026-12-18,"Espresso grinder, steel",189.00,refund requested
977,2026-09-02,Milk jug,24.50,kept
803,2026-05-21,Filter papers,8.90,kept
611,2026-02-11,Kettle,79.00,exchanged
END
echo '{"customer": {"since": 2023, "orders": 4, "earlier_refunds": 0}}'

#!/bin/sh
# Stands in for a release planner. Given a critique, it adds the rollback that was missing.
set -eu
cd "$HOLDPOINT_RUN_DIR"
echo "comparing $VERSION with what is live" >&2

cat >plan.diff <<'END'
diff --git a/src/checkout.rs b/src/checkout.rs
--- a/src/checkout.rs
+++ b/src/checkout.rs
@@ -41,8 +41,6 @@ impl Checkout {
     pub fn total(&self, cart: &Cart) -> Money {
-        if self.flags.enabled("new_tax") {
-            return self.tax.apply(cart.subtotal());
-        }
-        cart.subtotal() * LEGACY_RATE
+        let taxed = self.tax.apply(cart.subtotal());
+        taxed.round_to_cents()
     }
 
     pub fn currency(&self) -> Currency {
diff --git a/migrations/0042_tax.up.sql b/migrations/0042_tax.up.sql
--- /dev/null
+++ b/migrations/0042_tax.up.sql
@@ -0,0 +1,2 @@
+ALTER TABLE orders ADD COLUMN tax_region text;
+CREATE INDEX orders_by_region ON orders (tax_region);
END

reversible=false
rollback="There is none yet."
if [ -n "$CRITIQUE" ]; then
    reversible=true
    rollback="Run \`0042_tax.down.sql\`, then deploy the tag before."
    cat >>plan.diff <<'END'
diff --git a/migrations/0042_tax.down.sql b/migrations/0042_tax.down.sql
--- /dev/null
+++ b/migrations/0042_tax.down.sql
@@ -0,0 +1,2 @@
+DROP INDEX orders_by_region;
+ALTER TABLE orders DROP COLUMN tax_region;
END
fi

cat >notes.md <<END
# Release $VERSION

Tax now comes from the **tax service** for every order.

- Removes the \`new_tax\` flag, which has been on everywhere for 30 days
- Adds \`orders.tax_region\`

## Rollback

$rollback
END

echo "412 tests passed" >&2
printf '{"summary": "1 migration, 1 flag removed", "tests": 412, "reversible": %s}\n' "$reversible"

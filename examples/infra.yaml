# A Terraform-style release: plan, two approvers, a soak, and then an apply of exactly the approved plan.
# scripts/terraform.sh stands in for Terraform. For the real thing, write `terraform` in its place and drop the pin.
name: infra
description: Plans a change, and applies exactly the plan that two people approved.
shell: [bash, -euo, pipefail, -c]
params:
  type: object
  properties:
    replicas: {type: integer, default: 5}
    soak: {type: string, default: 1h, description: How long an approved plan waits}
pins: [scripts/terraform.sh]
environment:
  keep: [AWS_PROFILE]
steps:
  - id: plan
    pure: |
      sh scripts/terraform.sh plan -out="$HOLDPOINT_RUN_DIR/tfplan" -var="replicas=$REPLICAS" >&2
      sh scripts/terraform.sh show "$HOLDPOINT_RUN_DIR/tfplan" > "$HOLDPOINT_RUN_DIR/plan.txt"
      grep -o '[0-9]* to add.*destroy' "$HOLDPOINT_RUN_DIR/plan.txt"
    env: {REPLICAS: "{{ params.replicas }}"}
  - id: review
    gate: approval
    title: "Scale the API to {{ params.replicas }} replicas?"
    with: {plan: "{{ steps.plan }}"}
    # People read the first. The second is what gets applied, so the approval must cover it too.
    artifacts: ["{{ run.dir }}/plan.txt", "{{ run.dir }}/tfplan"]
    policy: {roles: [engineering, security], min_distinct_approvers: 2, exclude_author: true}
    timeout: 1d
  - id: soak
    gate: timer
    title: "Soak before scaling the API to {{ params.replicas }}"
    for: "{{ params.soak }}"
  - id: apply
    # The first line stops a plan that is not the one which people read.
    effect: |
      sh scripts/terraform.sh show "$PLAN" | cmp - "$SHOWN" >&2
      sh scripts/terraform.sh apply "$PLAN"
    env:
      PLAN: "{{ gates.review.artifacts['tfplan'] }}"
      SHOWN: "{{ gates.review.artifacts['plan.txt'] }}"
output: "{{ steps.apply }}"

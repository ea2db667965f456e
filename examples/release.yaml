name: release
description: One review, then staging, a soak and production.
params:
  type: object
  required: [version]
  properties:
    version: {type: string, description: The tag to ship}
    service: {type: string, default: checkout}
    drill: {type: boolean, default: false, description: Fail once in production}
    review_within: {type: string, default: 45m}
    soak: {type: string, default: 1d, description: How long the canary runs}
triggers:
  - cron: "0 9 * * mon-fri"
    params: {version: nightly}
concurrency: {group: "release-{{ params.service }}", supersede: true}
environment:
  keep: [AWS_PROFILE]
steps:
  - id: plan
    pure: [sh, scripts/plan.sh]
    env: {VERSION: "{{ params.version }}", CRITIQUE: "{{ critique }}"}
  - id: review
    gate: approval
    title: "Ship {{ params.version }}?"
    with:
      summary: "{{ steps.plan.summary }}"
      tests: "{{ steps.plan.tests }}"
      reversible: "{{ steps.plan.reversible }}"
    artifacts: ["{{ run.dir }}/plan.diff", "{{ run.dir }}/notes.md"]
    answer:
      type: object
      required: [window]
      properties:
        window: {enum: [now, tonight], default: tonight, description: When it may go out}
    policy: {roles: [engineering, security], min_distinct_approvers: 2, exclude_author: true}
    timeout: "{{ params.review_within }}"
    on_reject: tell
  - id: staging
    call: deploy.yaml
    with: {target: staging, version: "{{ params.version }}"}
  - id: soak
    gate: timer
    title: "Canary soak of {{ params.version }}"
    with: {canary: "{{ steps.staging }}"}
    for: "{{ params.soak }}"
  - id: production
    call: deploy.yaml
    with: {target: production, version: "{{ params.version }}", drill: "{{ params.drill }}"}
    next: completed
  - id: tell
    effect: 'echo "told the author: $WHY" >&2'
    repeatable: true
    env: {WHY: "{{ gates.review.comment }}"}
    next: rejected
output: {window: "{{ steps.review.window }}", production: "{{ steps.production }}"}

name: incident
description: An agent triages an alert, and a person decides on a rollback.
params:
  type: object
  properties:
    alert: {type: integer, default: 4411}
    service: {type: string, default: checkout}
triggers:
  - event: {source: monitoring, type: alert}
    params: {alert: "{{ event.data.id }}", service: "{{ event.data.service }}"}
environment: {}
steps:
  - id: gather
    pure: [sh, scripts/gather.sh]
    env: {SERVICE: "{{ params.service }}"}
  - id: triage
    gate: agent
    title: "Triage alert {{ params.alert }} on {{ params.service }}"
    with: {metrics: "{{ steps.gather }}"}
    answer:
      type: object
      required: [severity, action]
      properties:
        severity: {enum: [low, high, critical]}
        action: {enum: [roll back, watch]}
        because: {type: string}
    timeout: 2h
    route: "{{ steps.triage.action }}"
    routes: {roll back: confirm, watch: completed}
  - id: confirm
    gate: approval
    title: "Roll back {{ params.service }} to {{ steps.gather.previous }}?"
    with: {severity: "{{ steps.triage.severity }}", because: "{{ steps.triage.because }}"}
    artifacts: ["{{ run.dir }}/deploy.json"]
    timeout: 90m
  - id: roll_back
    effect: 'for pod in 1 2 3; do echo "pod $pod of 3 is on $TO" >&2; sleep 1; done; echo "rolled back to $TO"'
    repeatable: true
    env: {TO: "{{ steps.gather.previous }}"}
output: "{{ steps.triage }}"

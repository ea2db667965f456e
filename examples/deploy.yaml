name: deploy
description: Puts one version on one target. release.yaml calls it twice.
params:
  type: object
  required: [target, version]
  properties:
    target: {enum: [staging, production]}
    version: {type: string}
    drill: {type: boolean, default: false, description: Fail the first time}
pins: [scripts/ship.sh]
environment:
  set: {REGION: eu-west-1}
steps:
  - id: push
    effect: [sh, scripts/push.sh]
    repeatable: true
    tries: {max: 4, wait: 1s, backoff: 2}
    env: {VERSION: "{{ params.version }}"}
  - id: ship
    effect: [sh, scripts/ship.sh]
    grace: 30s
    env: {VERSION: "{{ params.version }}", TARGET: "{{ params.target }}", DRILL: "{{ params.drill }}"}
output: "{{ steps.ship }}"

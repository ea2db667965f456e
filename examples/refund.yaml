name: refund
description: Pays a customer back, with a second signature for large amounts.
params:
  type: object
  required: [order, amount]
  properties:
    order: {type: integer}
    amount: {type: number, minimum: 0}
    reason: {type: string, default: Arrived damaged}
    drill: {type: boolean, description: "Pull the plug half-way through paying, to practise recovery"}
environment: {}
steps:
  - id: look_up
    pure: [sh, scripts/order.sh]
    env: {ORDER: "{{ params.order }}"}
  - id: decide
    gate: input
    title: "Refund order {{ params.order }}"
    with:
      asked_for: "{{ params.amount }}"
      reason: "{{ params.reason }}"
      customer: "{{ steps.look_up.customer }}"
      photo: "{{ steps.look_up.photo }}"
    artifacts: ["{{ run.dir }}/orders.csv"]
    answer:
      type: object
      required: [amount, method]
      properties:
        amount: {type: number, minimum: 0, maximum: 5000, default: "{{ params.amount }}", description: In euros}
        method: {enum: [card, store credit], default: card}
        notify: {type: array, items: {enum: [email, sms]}, default: [email]}
        message: {type: string, default: "Sorry about order {{ params.order }}. Your refund is on its way."}
    timeout: 3h
    route: "{{ 'large' if steps.decide.amount > 500 else 'small' }}"
    routes: {large: finance, small: pay}
  - id: finance
    gate: approval
    title: "Pay back {{ steps.decide.amount }} euros on order {{ params.order }}?"
    with: {refund: "{{ steps.decide }}", decided_by: "{{ gates.decide.by }}"}
    policy: {roles: [finance]}
    timeout: 2d
  - id: pay
    effect: [sh, scripts/pay.sh]
    env: {AMOUNT: "{{ steps.decide.amount }}", DRILL: "{{ params.drill | default(false) }}"}
output: "{{ steps.pay }}"

# Many models, of which only one is declared. Try it: evalmon serve --config config/fleet.yaml
models:
  spam:
    labels: {team: mail}
  risk_*:                     # any model whose name begins so
    classes: [0, 1]
    labels: {team: risk}
  "*":                        # and every other

alerts:
  - defaults
  - {name: RecallLow, model: risk_*, metric: recall, window: day, below: 0.7}

# notify:
#   - {name: risk, webhook: {env: RISK_WEBHOOK_URL}, match: {team: risk}}
#   - {name: mail, webhook: {env: MAIL_WEBHOOK_URL}, match: {team: mail}}

# A fraud model whose outcomes take days. Try it: evalmon serve --config config/monitor.yaml
models:
  fraud:
    classes: [legit, fraud]   # optional: without it, classes are learned
    positive: fraud           # what `score` is the probability of, and what alerts watch
    segments: [country]       # figures for each country too

alerts:
  - defaults                  # falling recall or precision, silent feeds and rejected rows

  # A fixed limit, for a level that the business cannot accept.
  - name: RecallLow
    metric: recall
    window: day
    below: 0.7
    for: 5m
    resolve_at: 0.75
    labels: {severity: page}
    annotations: {summary: The model is missing fraud}

  # This needs no outcomes, so it is often the first sign.
  - name: FlagRateShifted
    metric: predicted_share
    window: day
    shifts_by: 0.05
    compared_with: total
    confidence: true
    labels: {severity: ticket}

# Alerts are always logged and exported. To deliver them too:
# external_url: https://evalmon.example.com   # for links to the live page
# notify:
#   - alertmanager: http://127.0.0.1:9093
#   - webhook: {env: SLACK_WEBHOOK_URL}
#     format: slack
#     match: {severity: page}

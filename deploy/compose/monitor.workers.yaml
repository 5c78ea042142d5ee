# Made by `python -m deploy.regenerate`: the demo's config, with a source for workers.
sources:
  - kafka: {brokers: "kafka:19092", topics: [events], changes_topic: evalmon-changes}

# The demo's config. Its windows are seconds long, so that the whole story fits in a minute.
evaluation_interval: 1s

models:
  phishing:
    classes: [benign, phishing]
    positive: phishing
    segments: [client]
    outcomes: {horizon: 5m}
    examples: 20
    windows:
      recent: {duration: 8s, resolution: 1s}
      total: {lifetime: true}

alerts:
  - name: RecallLow
    metric: recall
    window: recent
    below: 0.8
    resolve_at: 0.85
    min_support: 100
    for: 8s
    labels: {severity: page}
    annotations: {summary: Phishing pages are getting through}

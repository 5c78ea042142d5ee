# The least that is useful: one model with classes 0 and 1, one window, and two rules.
# Try it: evalmon serve --config config/minimal.yaml
models:
  model:
    classes: [0, 1]           # 1 is positive
    windows:
      recent: {last: 10000}

alerts:
  - {name: RecallFalling, metric: recall, falls_below: baseline}
  - {name: NoPredictions, no_predictions_for: 1h}

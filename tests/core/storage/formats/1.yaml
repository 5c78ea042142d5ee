# The config of the data directory `1`, which was written at Unix time 1800000000.
#
# One request, with the idempotency key `first`, held five rows of the version v1:
#   hit    score 0.9, actual b, s = x      miss   score 0.1, actual b, s = x
#   waits  score 0.8, no outcome           held   an outcome, a, with no prediction yet
#   and a row with no id and no outcome of the model `other`.
# The rules were then evaluated, and Low fired.
models:
  m:
    classes: [a, b]
    positive: b
    segments: [s]
    outcomes: {horizon: 1h}
    windows:
      last: {last: 10}
      hour: {duration: 1h}
      total: {lifetime: true}
  other:
    windows: {total: {lifetime: true}}
alerts:
  - {name: Low, model: m, metric: recall, window: hour, below: 0.7}
  - {name: Falling, model: m, metric: recall, falls_below: 0.9}

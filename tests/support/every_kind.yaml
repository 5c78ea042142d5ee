# A config that spells out a window and a rule of each kind, for tests and benchmarks.
evaluation_interval: 15s

models:
  fraud:
    classes: [legit, fraud]   # optional: without it, classes are learned
    positive: fraud           # what `score` is the probability of, and what alerts watch
    threshold: 0.5            # for rows that have a score and no prediction
    segments: [country]       # figures for each country too
    outcomes:
      horizon: 120d           # an outcome can be joined by id for this long
    windows:
      recent: {last: 10000}                        # the latest matched pairs
      hour: {duration: 1h}                         # predictions made in the last hour
      arrivals: {duration: 1d, by: outcome_time}   # outcomes that came in the last day
      settled: {duration: 7d, offset: 14d}         # a week whose outcomes have had time to come
      total: {lifetime: true}

alerts:
  # A fixed limit on a window: for a sudden collapse.
  - name: RecallLow
    model: fraud
    metric: recall
    window: hour
    below: 0.7
    min_support: 50           # with fewer actual frauds, the state is no_data
    for: 5m
    resolve_at: 0.75
    labels: {severity: page}
    annotations: {summary: The model is missing fraud}

  # Evidence gathered case by case: for a fall too small for a fixed limit to tell from noise.
  - name: RecallFalling
    model: fraud
    metric: recall
    window: settled           # take each period once its outcomes have had time to come
    falls_below: 0.8
    segment: country          # each country by itself
    labels: {severity: page}
  - name: PrecisionFalling
    model: fraud
    metric: precision
    window: settled
    falls_below: baseline     # learn the floor from the model's own history
    labels: {severity: ticket}

  # The rules above say nothing when their data stops or goes bad. These do.
  - {name: NoPredictions, model: fraud, no_predictions_for: 15m, labels: {severity: page}}
  - {name: NoOutcomes, model: fraud, no_outcomes_for: 2d, labels: {severity: ticket}}
  - name: CoverageLow
    model: fraud
    metric: coverage          # the share of predictions that have an outcome
    window: settled
    below: 0.5
    min_support: 100
    labels: {severity: ticket}
  - name: RowsRejected
    model: fraud
    rejected_above: 0.05
    over: 15m
    min_support: 100
    labels: {severity: ticket}
  - name: FlagRateShifted     # needs no outcomes, so it is often the first sign
    model: fraud
    metric: predicted_share
    window: hour
    shifts_by: 0.05
    compared_with: total
    confidence: true
    for: 15m
    labels: {severity: ticket}

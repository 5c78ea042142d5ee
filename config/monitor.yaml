# A fraud model whose outcomes take days. Try it: evalmon serve --config config/monitor.yaml
evaluation_interval: 15s

models:
  fraud:
    classes: [legit, fraud]   # optional: without it, classes are learned
    positive: fraud           # what `score` is the probability of, and what alerts watch
    threshold: 0.5            # for rows that have a score and no prediction
    segments: [country]       # figures for each country too
    outcomes:
      horizon: 30d            # an outcome can be joined by id for this long
    windows:
      recent: {last: 10000}                        # the latest matched pairs
      hour: {duration: 1h}                         # predictions made in the last hour
      arrivals: {duration: 1d, by: outcome_time}   # outcomes that came in the last day
      settled: {duration: 7d, offset: 14d}         # a week whose outcomes have had time to come
      total: {lifetime: true}

alerts:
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

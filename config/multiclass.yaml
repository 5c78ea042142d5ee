# A model that routes support tickets to one of four teams, and is corrected within hours.
# Try it: evalmon serve --config config/multiclass.yaml
models:
  router:
    classes: [billing, delivery, returns, other]
    fields: {id: ticket, prediction: routed_to, actual: solved_by}   # evalmon's name: yours
    segments: [language]
    outcomes:
      horizon: 7d
    windows:
      recent: {last: 5000}
      day: {duration: 1d}
      settled: {duration: 7d, offset: 1d}
      total: {lifetime: true}

alerts:
  # An average over the classes.
  - name: MacroF1Low
    metric: f1
    average: macro
    window: recent
    below: 0.75
    min_support: 1000
    resolve_at: 0.78

  # One class against the rest.
  - name: BillingRecallFalling
    metric: recall
    class: billing
    window: settled
    falls_below: 0.85

  # All classes together, for each language against its own past.
  - name: AccuracyFalling
    metric: accuracy
    window: settled
    segment: language
    falls_below: baseline
    false_alarm_every: 1000000   # trials of each language, and here every ticket is a trial

  # A model that is lost sends more tickets to `other`. This shows before any outcome does.
  - name: OtherShareShifted
    metric: predicted_share
    class: other
    window: day
    shifts_by: 0.1
    compared_with: settled
    confidence: true

  - {name: NoPredictions, no_predictions_for: 2h}
  - {name: NoOutcomes, no_outcomes_for: 1d}
  - {name: CoverageLow, metric: coverage, window: settled, below: 0.8, min_support: 100}
  - {name: RowsRejected, rejected_above: 0.02, over: 1h, min_support: 50}

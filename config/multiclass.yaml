# A model that routes support tickets to one of four teams.
# Try it: evalmon serve --config config/multiclass.yaml
models:
  router:
    classes: [billing, delivery, returns, other]
    fields: {id: ticket, prediction: routed_to, actual: solved_by}   # evalmon's name: yours
    segments: [language]

alerts:
  - defaults   # falling accuracy, silent feeds and rejected rows

  # An average over the classes.
  - {name: MacroF1Low, metric: f1, average: macro, window: recent, below: 0.75, resolve_at: 0.78}

  # One class against the rest.
  - {name: BillingRecallFalling, metric: recall, class: billing, falls_below: 0.85}

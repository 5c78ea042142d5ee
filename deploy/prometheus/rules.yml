# Made by `evalmon generate rules`. Run it again when the config changes.
groups:
- name: evalmon-alerts
  rules:
  - record: instance:evalmon_alert_firing:held
    expr: evalmon_alert_firing{job="evalmon"} == 1 or ((instance:evalmon_alert_firing:held{job="evalmon"}
      unless on (job, instance) evalmon_build_info{job="evalmon"}) and on (job, instance) present_over_time(up{job="evalmon"}[15m]))
      or ((instance:evalmon_alert_firing:held{job="evalmon"} unless on (job, instance) evalmon_build_info{job="evalmon"})
      unless on (job, model) evalmon_events_total{job="evalmon"})
  - alert: RecallLow
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="RecallLow", model="fraud"})
    labels:
      severity: page
    annotations:
      summary: The model is missing fraud
      description: 'recall is below 0.7: {{ with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version
        }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class
        }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value
        }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#a-figure-is-past-its-limit
  - alert: RecallFalling
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="RecallFalling", model="fraud"})
    labels:
      severity: page
    annotations:
      summary: recall has fallen below 0.8
      description: 'recall has fallen below 0.8: {{ with $labels.model }}model {{ . }}{{ end }}{{ with
        $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{ end }}{{
        with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ . }}{{ end
        }}{{ with $labels.value }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#a-figure-is-falling
  - alert: PrecisionFalling
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="PrecisionFalling", model="fraud"})
    labels:
      severity: ticket
    annotations:
      summary: precision has fallen below its baseline
      description: 'precision has fallen below its baseline: {{ with $labels.model }}model {{ . }}{{ end
        }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{
        end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ .
        }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#a-figure-is-falling
  - alert: NoPredictions
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="NoPredictions", model="fraud"})
    labels:
      severity: page
    annotations:
      summary: No predictions for 15m
      description: 'No predictions for 15m: {{ with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version
        }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class
        }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value
        }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#predictions-have-stopped
  - alert: NoOutcomes
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="NoOutcomes", model="fraud"})
    labels:
      severity: ticket
    annotations:
      summary: No outcomes for 2d
      description: 'No outcomes for 2d: {{ with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version
        }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class
        }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value
        }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#outcomes-have-stopped
  - alert: CoverageLow
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="CoverageLow", model="fraud"})
    labels:
      severity: ticket
    annotations:
      summary: coverage is below 0.5
      description: 'coverage is below 0.5: {{ with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version
        }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class
        }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value
        }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#coverage-is-low
  - alert: RowsRejected
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="RowsRejected", model="fraud"})
    labels:
      severity: ticket
    annotations:
      summary: The share of rows rejected over 15m is above 0.05
      description: 'The share of rows rejected over 15m is above 0.05: {{ with $labels.model }}model {{
        . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }}, window
        {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment
        {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#rows-are-being-rejected
  - alert: FlagRateShifted
    expr: max by (job, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon",
      alert="FlagRateShifted", model="fraud"})
    labels:
      severity: ticket
    annotations:
      summary: predicted_share is more than 0.05 from that of the window total
      description: 'predicted_share is more than 0.05 from that of the window total: {{ with $labels.model
        }}model {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window
        }}, window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment
        }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}.'
      runbook_url: docs/runbooks.md#a-figure-has-shifted
  - alert: EvalmonUnknownAlert
    expr: max by (job, alert, model, version, window, class, segment, value) (instance:evalmon_alert_firing:held{job="evalmon"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="RecallLow", model="fraud"} unless
      instance:evalmon_alert_firing:held{job="evalmon", alert="RecallFalling", model="fraud"} unless instance:evalmon_alert_firing:held{job="evalmon",
      alert="PrecisionFalling", model="fraud"} unless instance:evalmon_alert_firing:held{job="evalmon",
      alert="NoPredictions", model="fraud"} unless instance:evalmon_alert_firing:held{job="evalmon", alert="NoOutcomes",
      model="fraud"} unless instance:evalmon_alert_firing:held{job="evalmon", alert="CoverageLow", model="fraud"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="RowsRejected", model="fraud"} unless
      instance:evalmon_alert_firing:held{job="evalmon", alert="FlagRateShifted", model="fraud"})
    for: 0s
    labels:
      severity: page
    annotations:
      summary: '{{ $labels.alert }} is firing and these rules do not know it: {{ with $labels.model }}model
        {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }},
        window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment
        }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}'
      runbook_url: docs/runbooks.md#evalmonunknownalert
- name: evalmon-health
  rules:
  - alert: EvalmonDown
    expr: up{job="evalmon"} == 0 or absent(up{job="evalmon"})
    for: 2m
    labels:
      severity: page
    annotations:
      summary: Prometheus cannot scrape {{ or $labels.instance $labels.job }}
      runbook_url: docs/runbooks.md#evalmondown
  - alert: EvalmonStorageFailing
    expr: evalmon_storage_healthy{job="evalmon"} == 0
    for: 1m
    labels:
      severity: page
    annotations:
      summary: '{{ $labels.instance }} cannot write its data directory, and counts nothing'
      runbook_url: docs/runbooks.md#evalmonstoragefailing
  - alert: EvalmonReloadFailed
    expr: evalmon_config_last_reload_successful{job="evalmon"} == 0
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.instance }} refused a new config, and still runs the old one'
      runbook_url: docs/runbooks.md#evalmonreloadfailed
  - alert: EvalmonRefusingEvents
    expr: increase(evalmon_event_requests_total{job="evalmon", code=~"429|5.."}[5m]) > 0
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.instance }} keeps answering events with {{ $labels.code }}'
      runbook_url: docs/runbooks.md#evalmonrefusingevents
  - alert: EvalmonDeliveryFailing
    expr: increase(evalmon_notifications_failed_total{job="evalmon"}[15m]) > 0 unless increase(evalmon_notifications_sent_total{job="evalmon"}[15m])
      > 0
    for: 5m
    labels:
      severity: page
    annotations:
      summary: '{{ $labels.instance }} cannot deliver alerts to {{ $labels.receiver }}'
      runbook_url: docs/runbooks.md#evalmondeliveryfailing
  - alert: EvalmonNotificationsDropped
    expr: increase(evalmon_notifications_dropped_total{job="evalmon"}[15m]) > 0 or (evalmon_notifications_dropped_total{job="evalmon"}
      > 0 unless evalmon_notifications_dropped_total{job="evalmon"} offset 15m)
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.instance }} gave up on notifications to {{ $labels.receiver }}'
      runbook_url: docs/runbooks.md#evalmonnotificationsdropped
- name: evalmon-pooled
  rules:
  - record: job:evalmon_precision:ratio
    expr: sum by (job, model, version, window, class) (evalmon_true_positives{job="evalmon"}) / (sum by
      (job, model, version, window, class) (evalmon_true_positives{job="evalmon"} + evalmon_false_positives{job="evalmon"})
      > 0)
  - record: job:evalmon_recall:ratio
    expr: sum by (job, model, version, window, class) (evalmon_true_positives{job="evalmon"}) / (sum by
      (job, model, version, window, class) (evalmon_true_positives{job="evalmon"} + evalmon_false_negatives{job="evalmon"})
      > 0)
  - record: job:evalmon_f1:ratio
    expr: sum by (job, model, version, window, class) (2 * evalmon_true_positives{job="evalmon"}) / (sum
      by (job, model, version, window, class) (2 * evalmon_true_positives{job="evalmon"} + evalmon_false_positives{job="evalmon"}
      + evalmon_false_negatives{job="evalmon"}) > 0)
  - record: job:evalmon_accuracy:ratio
    expr: sum by (job, model, version, window) (evalmon_true_positives{job="evalmon"}) / (sum by (job,
      model, version, window) (evalmon_pairs{job="evalmon"}) > 0)

# Made by `evalmon generate rules`. Run it again when the config changes.
groups:
- name: evalmon-alerts
  rules:
  - record: instance:evalmon_alert_firing:held
    expr: evalmon_alert_firing{job="evalmon"} == 1 or ((instance:evalmon_alert_firing:held{job="evalmon"}
      unless on (job, instance) evalmon_build_info{job="evalmon"}) and on (job, instance) present_over_time(up{job="evalmon"}[15m]))
      or ((instance:evalmon_alert_firing:held{job="evalmon"} unless on (job, instance) evalmon_build_info{job="evalmon"})
      unless on (job, namespace, model) evalmon_events_total{job="evalmon"})
  - record: instance:evalmon_alert_value:held
    expr: ((evalmon_alert_value{job="evalmon"} or (instance:evalmon_alert_value:held{job="evalmon"} unless
      evalmon_alert_firing{job="evalmon"})) and instance:evalmon_alert_firing:held{job="evalmon"}) or
      instance:evalmon_alert_firing:held{job="evalmon"} * NaN
  - alert: RecallLow
    expr: bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="RecallLow",
      model="fraud"}) * ignoring (explanation, page_query) group_left (explanation, page_query) topk without
      (explanation, page_query) (1, evalmon_alert_info{job="evalmon", alert="RecallLow", model="fraud"})
      or ignoring (explanation, page_query) bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon",
      alert="RecallLow", model="fraud"})
    labels:
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
      severity: page
    annotations:
      summary: The model is missing fraud
      description: '{{ with $labels.explanation }}{{ . }} {{ end }}recall is below 0.7: {{ with $labels.model
        }}model {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window
        }}, window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment
        }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}.{{ if eq $value $value
        }} It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?{{ with $labels.page_query }}{{
        . }}{{ else }}model={{ urlquery $labels.model }}&version={{ urlquery $labels.version }}{{ with
        $labels.window }}&window={{ urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery .
        }}{{ end }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#a-figure-is-past-its-limit
  - alert: FlagRateShifted
    expr: topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="FlagRateShifted",
      model="fraud"}) * ignoring (explanation, page_query) group_left (explanation, page_query) topk without
      (explanation, page_query) (1, evalmon_alert_info{job="evalmon", alert="FlagRateShifted", model="fraud"})
      or ignoring (explanation, page_query) topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon",
      alert="FlagRateShifted", model="fraud"})
    labels:
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
      severity: ticket
    annotations:
      summary: predicted_share is more than 0.05 from that of the window total
      description: '{{ with $labels.explanation }}{{ . }} {{ end }}predicted_share is more than 0.05 from
        that of the window total: {{ with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version
        }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class
        }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value
        }}, value {{ . }}{{ end }}.{{ if eq $value $value }} It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?{{ with $labels.page_query }}{{
        . }}{{ else }}model={{ urlquery $labels.model }}&version={{ urlquery $labels.version }}{{ with
        $labels.window }}&window={{ urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery .
        }}{{ end }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#a-figure-has-shifted
  - alert: RecallFalling
    expr: bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="RecallFalling",
      model="fraud"}) * ignoring (explanation, page_query) group_left (explanation, page_query) topk without
      (explanation, page_query) (1, evalmon_alert_info{job="evalmon", alert="RecallFalling", model="fraud"})
      or ignoring (explanation, page_query) bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon",
      alert="RecallFalling", model="fraud"})
    labels:
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
    annotations:
      summary: recall falls below its baseline
      description: '{{ with $labels.explanation }}{{ . }} {{ end }}recall falls below its baseline: {{
        with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{
        with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{
        with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end
        }}.{{ if eq $value $value }} It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?{{ with $labels.page_query }}{{
        . }}{{ else }}model={{ urlquery $labels.model }}&version={{ urlquery $labels.version }}{{ with
        $labels.window }}&window={{ urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery .
        }}{{ end }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#a-figure-is-falling
  - alert: RecallFalling_country
    expr: bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="RecallFalling_country",
      model="fraud"}) * ignoring (explanation, page_query) group_left (explanation, page_query) topk without
      (explanation, page_query) (1, evalmon_alert_info{job="evalmon", alert="RecallFalling_country", model="fraud"})
      or ignoring (explanation, page_query) bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon",
      alert="RecallFalling_country", model="fraud"})
    labels:
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
    annotations:
      summary: recall falls below its baseline
      description: '{{ with $labels.explanation }}{{ . }} {{ end }}recall falls below its baseline: {{
        with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{
        with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{
        with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end
        }}.{{ if eq $value $value }} It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?{{ with $labels.page_query }}{{
        . }}{{ else }}model={{ urlquery $labels.model }}&version={{ urlquery $labels.version }}{{ with
        $labels.window }}&window={{ urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery .
        }}{{ end }}{{ with $labels.segment }}&segment={{ urlquery . }}{{ end }}{{ with $labels.value }}&value={{
        urlquery . }}{{ end }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#a-figure-is-falling
  - alert: PrecisionFalling
    expr: bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="PrecisionFalling",
      model="fraud"}) * ignoring (explanation, page_query) group_left (explanation, page_query) topk without
      (explanation, page_query) (1, evalmon_alert_info{job="evalmon", alert="PrecisionFalling", model="fraud"})
      or ignoring (explanation, page_query) bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon",
      alert="PrecisionFalling", model="fraud"})
    labels:
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
    annotations:
      summary: precision falls below its baseline
      description: '{{ with $labels.explanation }}{{ . }} {{ end }}precision falls below its baseline:
        {{ with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{
        end }}{{ with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ .
        }}{{ end }}.{{ if eq $value $value }} It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?{{ with $labels.page_query }}{{
        . }}{{ else }}model={{ urlquery $labels.model }}&version={{ urlquery $labels.version }}{{ with
        $labels.window }}&window={{ urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery .
        }}{{ end }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#a-figure-is-falling
  - alert: PrecisionFalling_country
    expr: bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="PrecisionFalling_country",
      model="fraud"}) * ignoring (explanation, page_query) group_left (explanation, page_query) topk without
      (explanation, page_query) (1, evalmon_alert_info{job="evalmon", alert="PrecisionFalling_country",
      model="fraud"}) or ignoring (explanation, page_query) bottomk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon",
      alert="PrecisionFalling_country", model="fraud"})
    labels:
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
    annotations:
      summary: precision falls below its baseline
      description: '{{ with $labels.explanation }}{{ . }} {{ end }}precision falls below its baseline:
        {{ with $labels.model }}model {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{
        end }}{{ with $labels.segment }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ .
        }}{{ end }}.{{ if eq $value $value }} It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?{{ with $labels.page_query }}{{
        . }}{{ else }}model={{ urlquery $labels.model }}&version={{ urlquery $labels.version }}{{ with
        $labels.window }}&window={{ urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery .
        }}{{ end }}{{ with $labels.segment }}&segment={{ urlquery . }}{{ end }}{{ with $labels.value }}&value={{
        urlquery . }}{{ end }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#a-figure-is-falling
  - alert: PredictionsStopped
    expr: topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="PredictionsStopped",
      model="fraud"})
    labels:
      alert: ''
      instance: ''
    annotations:
      summary: no predictions for far longer than usual
      description: 'no predictions for far longer than usual: {{ with $labels.model }}model {{ . }}{{
        end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{
        . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment
        {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}.{{ if eq $value $value }} It
        has been {{ humanizeDuration $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?model={{ urlquery $labels.model
        }}{{ with $labels.version }}&version={{ urlquery . }}{{ end }}{{ with $labels.window }}&window={{
        urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery . }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#predictions-have-stopped
  - alert: OutcomesStopped
    expr: topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="OutcomesStopped",
      model="fraud"})
    labels:
      alert: ''
      instance: ''
    annotations:
      summary: no outcomes for far longer than usual
      description: 'no outcomes for far longer than usual: {{ with $labels.model }}model {{ . }}{{ end
        }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{
        end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ .
        }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}.{{ if eq $value $value }} It has been
        {{ humanizeDuration $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?model={{ urlquery $labels.model
        }}{{ with $labels.version }}&version={{ urlquery . }}{{ end }}{{ with $labels.window }}&window={{
        urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery . }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#outcomes-have-stopped
  - alert: RowsRejected
    expr: topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="RowsRejected",
      model="fraud"})
    labels:
      alert: ''
      instance: ''
    annotations:
      summary: the share of rows rejected over 1 hour is above 0.05
      description: 'the share of rows rejected over 1 hour is above 0.05: {{ with $labels.model }}model
        {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }},
        window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment
        }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}.{{ if eq $value $value
        }} It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?model={{ urlquery $labels.model
        }}{{ with $labels.version }}&version={{ urlquery . }}{{ end }}{{ with $labels.window }}&window={{
        urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery . }}{{ end }}
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#rows-are-being-rejected
  - alert: FigureWithheld
    expr: topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="FigureWithheld"})
      * ignoring (explanation, page_query) group_left (explanation, page_query) topk without (explanation,
      page_query) (1, evalmon_alert_info{job="evalmon", alert="FigureWithheld"}) or ignoring (explanation,
      page_query) topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="FigureWithheld"})
    for: 0s
    labels:
      severity: ticket
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
    annotations:
      summary: 'A rule cannot judge, because its figure is withheld: {{ with $labels.model }}model {{
        . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }}, window
        {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment
        {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#figurewithheld
      description: '{{ $labels.explanation }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?model={{ urlquery $labels.model
        }}{{ with $labels.version }}&version={{ urlquery . }}{{ end }}{{ with $labels.window }}&window={{
        urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery . }}{{ end }}{{ with $labels.segment
        }}&segment={{ urlquery . }}{{ end }}{{ with $labels.value }}&value={{ urlquery . }}{{ end }}
  - alert: OutcomesUnmatched
    expr: topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="OutcomesUnmatched"})
      * ignoring (explanation, page_query) group_left (explanation, page_query) topk without (explanation,
      page_query) (1, evalmon_alert_info{job="evalmon", alert="OutcomesUnmatched"}) or ignoring (explanation,
      page_query) topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon", alert="OutcomesUnmatched"})
    for: 0s
    labels:
      severity: ticket
      alert: ''
      instance: ''
      explanation: ''
      page_query: ''
    annotations:
      summary: 'Outcomes are finding no prediction: {{ with $labels.model }}model {{ . }}{{ end }}{{ with
        $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }}, window {{ . }}{{ end }}{{
        with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, segment {{ . }}{{ end
        }}{{ with $labels.value }}, value {{ . }}{{ end }}'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#outcomesunmatched
      description: '{{ $labels.explanation }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?model={{ urlquery $labels.model
        }}{{ with $labels.version }}&version={{ urlquery . }}{{ end }}{{ with $labels.window }}&window={{
        urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery . }}{{ end }}{{ with $labels.segment
        }}&segment={{ urlquery . }}{{ end }}{{ with $labels.value }}&value={{ urlquery . }}{{ end }}
  - alert: EvalmonUnknownAlert
    expr: topk without (instance) (1, instance:evalmon_alert_value:held{job="evalmon"} unless instance:evalmon_alert_firing:held{job="evalmon",
      alert="RecallLow", model="fraud"} unless instance:evalmon_alert_firing:held{job="evalmon", alert="FlagRateShifted",
      model="fraud"} unless instance:evalmon_alert_firing:held{job="evalmon", alert="RecallFalling", model="fraud"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="RecallFalling_country", model="fraud"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="PrecisionFalling", model="fraud"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="PrecisionFalling_country", model="fraud"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="PredictionsStopped", model="fraud"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="OutcomesStopped", model="fraud"}
      unless instance:evalmon_alert_firing:held{job="evalmon", alert="RowsRejected", model="fraud"} unless
      instance:evalmon_alert_firing:held{job="evalmon", alert="FigureWithheld"} unless instance:evalmon_alert_firing:held{job="evalmon",
      alert="OutcomesUnmatched"})
    for: 0s
    labels:
      severity: page
      instance: ''
    annotations:
      summary: '{{ $labels.alert }} is firing and these rules do not know it: {{ with $labels.model }}model
        {{ . }}{{ end }}{{ with $labels.version }}, version {{ . }}{{ end }}{{ with $labels.window }},
        window {{ . }}{{ end }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment
        }}, segment {{ . }}{{ end }}{{ with $labels.value }}, value {{ . }}{{ end }}'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmonunknownalert
      description: '{{ if eq $value $value }}It is {{ printf "%.4g" $value }}.{{ end }}'
      dashboard_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/?model={{ urlquery $labels.model
        }}{{ with $labels.version }}&version={{ urlquery . }}{{ end }}{{ with $labels.window }}&window={{
        urlquery . }}{{ end }}{{ with $labels.class }}&class={{ urlquery . }}{{ end }}{{ with $labels.segment
        }}&segment={{ urlquery . }}{{ end }}{{ with $labels.value }}&value={{ urlquery . }}{{ end }}
- name: evalmon-health
  rules:
  - record: instance:evalmon_up:held
    expr: up{job="evalmon"} or (instance:evalmon_up:held{job="evalmon"} unless on (job) up{job="evalmon"})
  - alert: EvalmonDown
    expr: up{job="evalmon"} == 0 or (instance:evalmon_up:held{job="evalmon"} unless on (job) up{job="evalmon"})
      or absent(instance:evalmon_up:held{job="evalmon"})
    for: 2m
    labels:
      severity: page
    annotations:
      summary: Prometheus cannot scrape {{ or $labels.instance $labels.job }}
      description: No new alert on a model can arrive. Check that the job has a target, then the error
        on Prometheus's targets page (401 is the read token), then evalmon's log.
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmondown
  - alert: EvalmonClockJumped
    expr: increase(evalmon_clock_jumps_total{job="evalmon"}[15m]) > 0 or (evalmon_clock_jumps_total{job="evalmon"}
      > 0 unless evalmon_clock_jumps_total{job="evalmon"} offset 15m)
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: The clock of {{ $labels.instance }} has jumped
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmonclockjumped
  - alert: EvalmonStorageFailing
    expr: evalmon_storage_healthy{job="evalmon"} == 0
    for: 1m
    labels:
      severity: page
    annotations:
      summary: '{{ $labels.instance }} counts nothing: its data is corrupt or cannot be written'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmonstoragefailing
  - alert: EvalmonReloadFailed
    expr: evalmon_config_last_reload_successful{job="evalmon"} == 0
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.instance }} refused a new config, and still runs the old one'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmonreloadfailed
  - alert: EvalmonRefusingEvents
    expr: increase(evalmon_event_requests_total{job="evalmon", code=~"429|5.."}[5m]) > 0
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.instance }} keeps answering events with {{ $labels.code }}'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmonrefusingevents
  - alert: EvalmonDeliveryFailing
    expr: evalmon_notifications_failing{job="evalmon"} == 1
    for: 5m
    labels:
      severity: page
    annotations:
      summary: '{{ $labels.instance }} cannot deliver alerts to {{ $labels.receiver }}'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmondeliveryfailing
  - alert: EvalmonNotificationsDropped
    expr: increase(evalmon_notifications_dropped_total{job="evalmon"}[15m]) > 0 or (evalmon_notifications_dropped_total{job="evalmon"}
      > 0 unless evalmon_notifications_dropped_total{job="evalmon"} offset 15m)
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.instance }} gave up on notifications to {{ $labels.receiver }}'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmonnotificationsdropped
  - alert: EvalmonSeriesLeftOut
    expr: sum without (detail) (evalmon_series_left_out{job="evalmon"}) > 0
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.instance }} leaves detail of model {{ $labels.model }} out of its scrape'
      runbook_url: http://{{ or $labels.instance "127.0.0.1:8750" }}/page/runbooks#evalmonseriesleftout
- name: evalmon-pooled
  rules:
  - record: job:evalmon_precision:ratio
    expr: (sum without (instance, pod) (evalmon_precision_ratio{job="evalmon"} * (evalmon_adjusted_true_positives{job="evalmon"}
      + evalmon_adjusted_false_positives{job="evalmon"} or evalmon_true_positives{job="evalmon"} + evalmon_false_positives{job="evalmon"}))
      / (sum without (instance, pod) ((evalmon_adjusted_true_positives{job="evalmon"} + evalmon_adjusted_false_positives{job="evalmon"}
      or evalmon_true_positives{job="evalmon"} + evalmon_false_positives{job="evalmon"})) > 0) unless
      sum without (instance, pod) ((evalmon_true_positives{job="evalmon"} + evalmon_false_positives{job="evalmon"}
      > 0 or evalmon_precision_lower_ratio{job="evalmon"}) unless evalmon_precision_ratio{job="evalmon"}))
  - record: job:evalmon_recall:ratio
    expr: (sum without (instance, pod) (evalmon_recall_ratio{job="evalmon"} * (evalmon_adjusted_true_positives{job="evalmon"}
      + evalmon_adjusted_false_negatives{job="evalmon"} or evalmon_true_positives{job="evalmon"} + evalmon_false_negatives{job="evalmon"}))
      / (sum without (instance, pod) ((evalmon_adjusted_true_positives{job="evalmon"} + evalmon_adjusted_false_negatives{job="evalmon"}
      or evalmon_true_positives{job="evalmon"} + evalmon_false_negatives{job="evalmon"})) > 0) unless
      sum without (instance, pod) ((evalmon_true_positives{job="evalmon"} + evalmon_false_negatives{job="evalmon"}
      > 0 or evalmon_recall_lower_ratio{job="evalmon"}) unless evalmon_recall_ratio{job="evalmon"}))
  - record: job:evalmon_f1:ratio
    expr: (sum without (instance, pod) (evalmon_f1_ratio{job="evalmon"} * (evalmon_adjusted_true_positives{job="evalmon"}
      + evalmon_adjusted_true_positives{job="evalmon"} + evalmon_adjusted_false_positives{job="evalmon"}
      + evalmon_adjusted_false_negatives{job="evalmon"} or evalmon_true_positives{job="evalmon"} + evalmon_true_positives{job="evalmon"}
      + evalmon_false_positives{job="evalmon"} + evalmon_false_negatives{job="evalmon"})) / (sum without
      (instance, pod) ((evalmon_adjusted_true_positives{job="evalmon"} + evalmon_adjusted_true_positives{job="evalmon"}
      + evalmon_adjusted_false_positives{job="evalmon"} + evalmon_adjusted_false_negatives{job="evalmon"}
      or evalmon_true_positives{job="evalmon"} + evalmon_true_positives{job="evalmon"} + evalmon_false_positives{job="evalmon"}
      + evalmon_false_negatives{job="evalmon"})) > 0) unless sum without (instance, pod) ((evalmon_true_positives{job="evalmon"}
      + evalmon_true_positives{job="evalmon"} + evalmon_false_positives{job="evalmon"} + evalmon_false_negatives{job="evalmon"}
      > 0 or evalmon_f1_lower_ratio{job="evalmon"}) unless evalmon_f1_ratio{job="evalmon"}))
  - record: job:evalmon_accuracy:ratio
    expr: (sum without (instance, pod) (evalmon_accuracy_ratio{job="evalmon"} * (evalmon_adjusted_pairs{job="evalmon"}
      or evalmon_pairs{job="evalmon"})) / (sum without (instance, pod) ((evalmon_adjusted_pairs{job="evalmon"}
      or evalmon_pairs{job="evalmon"})) > 0) unless sum without (instance, pod) ((evalmon_pairs{job="evalmon"}
      > 0 or evalmon_accuracy_lower_ratio{job="evalmon"}) unless evalmon_accuracy_ratio{job="evalmon"}))

{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "evalmon.name" . }}
  labels: {{ merge (include "evalmon.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "evalmon.labels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ include "evalmon.secret" . | quote }}, key: read}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "evalmon.job" . | quote }}}
        # The pod's name outlasts a restart, and its address does not.
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $file := include "evalmon.generated" (list . .Values.prometheusRule.rules "prometheusRule.rules" "files/rules.yml") | fromYaml }}
{{- /* Each release is a job of its own, so that staging is never pooled with production. */}}
{{- range required "prometheusRule.rules is not a rule file" $file.groups }}
{{- range .rules }}
{{- if $.Values.serviceMonitor.enabled }}
{{- $_ := set . "expr" (replace `job="evalmon"` (printf "job=%q" (include "evalmon.job" $)) .expr) }}
{{- if .alert }}
{{- /* The Operator routes by namespace, which a job that never had a target cannot supply. */}}
{{- $_ := set . "labels" (merge (.labels | default dict) (dict "namespace" $.Release.Namespace)) }}
{{- /* With no external_url, links would begin with `instance`, which here is not an address. */}}
{{- $annotations := .annotations }}
{{- range $name, $text := $annotations }}
{{- $service := printf "%s.%s.svc:8750" (include "evalmon.name" $) $.Release.Namespace }}
{{- $_ := set $annotations $name (replace `{{ or $labels.instance "127.0.0.1:8750" }}` $service $text) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "evalmon.name" . }}
  labels: {{ merge (include "evalmon.labels" . | fromYaml) .Values.prometheusRule.labels | toJson }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- /* With no external_url, links would begin with `instance`, which here is not an address. */}}
{{- $service := printf "%s.%s.svc:8750" (include "evalmon.name" $) $.Release.Namespace }}
{{- range $kind := list "quality" "fleet" "health" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evalmon.name" $ }}-{{ $kind }}
  labels: {{ merge (include "evalmon.labels" $ | fromYaml) $.Values.dashboards.labels | toJson }}
data:
  evalmon-{{ $kind }}.json: {{ include "evalmon.generated" (list $ (get $.Values.dashboards $kind) (printf "dashboards.%s" $kind) (printf "files/%s.json" $kind)) | replace "${instance:raw}" $service | toJson }}
{{- end }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- range $kind := list "quality" "fleet" "health" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evalmon.name" $ }}-{{ $kind }}
  labels: {{ merge (include "evalmon.labels" $ | fromYaml) $.Values.dashboards.labels | toJson }}
data:
  evalmon-{{ $kind }}.json: {{ include "evalmon.generated" (list $ (get $.Values.dashboards $kind) (printf "dashboards.%s" $kind) (printf "files/%s.json" $kind)) | toJson }}
{{- end }}
{{- end }}

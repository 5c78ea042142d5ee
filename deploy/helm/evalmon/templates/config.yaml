apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evalmon.name" . }}
  labels: {{- include "evalmon.labels" . | nindent 4 }}
data:
  monitor.yaml: {{ include "evalmon.config" . | toJson }}
  reload.py: {{ .Files.Get "files/reload.py" | toJson }}
{{- if not .Values.tokens.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "evalmon.name" .)).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "evalmon.name" . }}
  labels: {{- include "evalmon.labels" . | nindent 4 }}
data:
  {{- range list "read" "write" "admin" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}

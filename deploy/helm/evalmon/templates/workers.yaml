{{- if .Values.workers.replicas }}
{{- if not (contains "changes_topic" (include "evalmon.config" .)) }}
{{- fail "workers need a config whose Kafka source has a changes_topic" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "evalmon.name" . }}-worker
  labels: {{- include "evalmon.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.workers.replicas }}
  serviceName: {{ include "evalmon.name" . }}-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "evalmon.labels" . | nindent 6 }}
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        {{- include "evalmon.labels" . | nindent 8 }}
        app.kubernetes.io/component: worker
      # A worker reads its config once, so a new config restarts it.
      annotations: {{ merge (dict "checksum/config" (include "evalmon.config" . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "evalmon.pod" . | nindent 6 }}
      containers:
        - name: worker
          {{- include "evalmon.container" . | nindent 10 }}
          args: [worker, --config=/etc/evalmon/monitor.yaml, --data=/var/lib/evalmon/data]
          resources: {{ toJson .Values.workers.resources }}
  volumeClaimTemplates:
    - {{ include "evalmon.claim" .Values.workers.storage | indent 6 | trim }}
{{- end }}

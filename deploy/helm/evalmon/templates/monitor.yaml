apiVersion: v1
kind: Service
metadata:
  name: {{ include "evalmon.name" . }}
  labels: {{- include "evalmon.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "evalmon.labels" . | nindent 4 }}
    app.kubernetes.io/component: monitor
  ports:
    - {name: http, port: 8750, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "evalmon.name" . }}
  labels: {{- include "evalmon.labels" . | nindent 4 }}
spec:
  # A second replica would get predictions whose outcomes go to the first. Workers scale instead.
  replicas: 1
  # With the default, a pod that never becomes ready blocks the upgrade that would mend it.
  podManagementPolicy: Parallel
  serviceName: {{ include "evalmon.name" . }}
  selector:
    matchLabels:
      {{- include "evalmon.labels" . | nindent 6 }}
      app.kubernetes.io/component: monitor
  template:
    metadata:
      labels:
        {{- include "evalmon.labels" . | nindent 8 }}
        app.kubernetes.io/component: monitor
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "evalmon.pod" . | nindent 6 }}
        - {name: tokens, secret: {secretName: {{ include "evalmon.secret" . | quote }}}}
      containers:
        - name: evalmon
          {{- include "evalmon.container" . | nindent 10 }}
            - {name: tokens, mountPath: /etc/evalmon-tokens, readOnly: true}
          command: [python3, /etc/evalmon/reload.py, evalmon]
          args:
            - serve
            - --config=/etc/evalmon/monitor.yaml
            - --read-token-file=/etc/evalmon-tokens/read
            - --write-token-file=/etc/evalmon-tokens/write
            - --admin-token-file=/etc/evalmon-tokens/admin
            - --listen=0.0.0.0:8750
            - --data=/var/lib/evalmon/data
          ports:
            - {name: http, containerPort: 8750}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
  volumeClaimTemplates:
    - {{ include "evalmon.claim" .Values.storage | indent 6 | trim }}

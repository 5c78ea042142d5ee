{{- define "evalmon.name" -}}
{{- $name := ternary .Release.Name (printf "%s-evalmon" .Release.Name) (contains "evalmon" .Release.Name) -}}
{{- /* A StatefulSet's name has 52 characters at most, and the workers' adds seven. */ -}}
{{- if gt (len $name) 45 }}{{ $name = printf "%s-%s" (trunc 38 $name) (sha256sum $name | trunc 6) }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "evalmon.job" -}}
{{ .Release.Namespace }}/{{ include "evalmon.name" . }}
{{- end }}

{{- define "evalmon.secret" -}}
{{ .Values.tokens.existingSecret | default (include "evalmon.name" .) }}
{{- end }}

{{- define "evalmon.config" -}}
{{ .Values.config | default (.Files.Get "files/monitor.yaml") }}
{{- end }}

{{- define "evalmon.labels" -}}
app.kubernetes.io/name: evalmon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root, a value, its key and the example's file, which suits only the example config. */}}
{{- define "evalmon.generated" -}}
{{- $root := index . 0 -}}
{{- if and $root.Values.config (not (index . 1)) -}}
{{- fail (printf "with your own config, run `evalmon generate` and pass --set-file %s=FILE" (index . 2)) -}}
{{- end -}}
{{ index . 1 | default ($root.Files.Get (index . 3)) }}
{{- end }}

{{- define "evalmon.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 30
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
volumes:
  - {name: tmp, emptyDir: {}}
  - {name: config, configMap: {name: {{ include "evalmon.name" . }}}}
  {{- range .Values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "evalmon.container" -}}
image: {{ printf "%s:%s" (required "build deploy/Dockerfile, push it, and set image.repository" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env: {{ toJson .Values.env }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: config, mountPath: /etc/evalmon, readOnly: true}
  - {name: data, mountPath: /var/lib/evalmon}
  {{- range .Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "evalmon.claim" -}}
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .size | quote }}}}
  {{- with .className }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}

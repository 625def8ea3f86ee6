# Each color has a Secret of its own, so every upgrade creates one object and drops one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-{{ required "a color is needed" .Values.color }}
stringData:
  password: {{ randAlphaNum 16 | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {gate: {{ .Values.gate }}}
data:
  color: {{ .Values.color }}
{{- if .Values.hook }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: hook-succeeded}
{{- end }}
{{- if .Values.workload }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}
spec:
  containers: [{name: web, image: registry.example/web}]
{{- end }}
{{- if .Values.migration }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-migration
  annotations: {helm.sh/hook: pre-install}
spec:
  restartPolicy: Never
  containers: [{name: migrate, image: registry.example/web}]
{{- end }}

apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-migration
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
data:
  image: "###REGISTRY###/migrate:{{ .Values.tag }}"
  upgrade: {{ .Release.IsUpgrade | quote }}

{{/* The name of this release's objects: a DNS label. */}}
{{- define "CHARTNAME.fullname" -}}
{{- $name := printf "%s-%s" .Release.Name .Chart.Name | lower -}}
{{- regexReplaceAll "[^a-z0-9]+" $name "-" | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* Labels that select the pods. They cannot change after the first install. */}}
{{- define "CHARTNAME.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "CHARTNAME.labels" -}}
{{ include "CHARTNAME.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

apiVersion: example.test/v1
kind: Database
metadata:
  name: {{ .Release.Name }}
spec:
  instances: 2

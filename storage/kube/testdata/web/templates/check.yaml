apiVersion: v1
kind: ConfigMap
metadata:
  name: check
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "-2"

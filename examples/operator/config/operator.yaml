apiVersion: v1
kind: Namespace
metadata:
  name: fairlead-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fairlead-operator, namespace: fairlead-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: fairlead-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fairlead-operator}
    spec:
      serviceAccountName: fairlead-operator
      containers:
        - name: operator
          image: registry.example/fairlead-operator # replace with your build
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}

# Objects as templates spell them, which is seldom as the server stores them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web, example.com/team: shop}, annotations: null}
spec:
  replicas: 2
  minReadySeconds: 0
  strategy: {}
  selector: {matchLabels: {app: web}, matchExpressions: []}
  template:
    metadata: {labels: {app: web}, annotations: null, creationTimestamp: null}
    spec:
      hostNetwork: false
      automountServiceAccountToken: false
      serviceAccountName: web
      priorityClassName: ""
      securityContext: null
      nodeSelector: {}
      affinity: {}
      imagePullSecrets: [{name: registry}]
      tolerations: [{key: spot, operator: Exists, value: ""}]
      initContainers:
      - {name: first, image: "busybox:1", env: []}
      - {name: second, image: busybox, imagePullPolicy: "", env: null}
      containers:
      - name: web
        image: "nginx:1.10"
        args: [--port, "80", ""]
        ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP, name: dns}]
        env:
        - {name: VERSION, value: "1.10"}
        - {name: EMPTY, value: ""}
        - {name: NONE, value: null}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
        resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5, memory: 1000000}}
        readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0, timeoutSeconds: 0}
        securityContext: {allowPrivilegeEscalation: false, runAsUser: 0, capabilities: {drop: [ALL], add: []}}
        volumeMounts: [{name: config, mountPath: /etc/web, readOnly: false, subPath: null}]
      volumes:
      - {name: config, configMap: {name: web, items: [{key: a, path: a}]}}
      - {name: scratch, emptyDir: {}}
      - {name: host, hostPath: {path: /var/log}}
      - name: token
        projected: {sources: [{serviceAccountToken: {path: token}}, {downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}
status: {}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  replicas: null
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:1", resources: {}}]}
  volumeClaimTemplates:
  - metadata: {name: data, annotations: {}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: null, resources: {requests: {storage: 2048Mi}}}
---
apiVersion: v1
kind: Service
metadata: {name: web, finalizers: [example.com/a, example.com/b]}
spec:
  type: NodePort
  clusterIP: ""
  selector: {app: web}
  publishNotReadyAddresses: false
  ports:
  - {name: http, port: 80, nodePort: null}
  - {name: tcp, port: 81}
  - {name: udp, port: 53, protocol: UDP, targetPort: dns}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {nginx.conf: "a<b", version: "1.10", blank: null}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: bare}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
data: {folded: "aGVs\nbG8=", both: YQ==, blank: ""}
stringData: {both: b, password: hunter2}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web}
roleRef: {kind: Role, name: web}
subjects: [{kind: ServiceAccount, name: web, apiGroup: ""}, {kind: Group, name: admins}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {}
  policyTypes: null
  ingress: [{ports: [{port: 80}], from: []}, {from: [{podSelector: {}}]}]
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits: [{type: Container, max: {cpu: 2}, min: {memory: 1024Ki}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "0 0 * * *"
  suspend: false
  concurrencyPolicy: ""
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec: {restartPolicy: Never, containers: [{name: report, image: "report:latest", imagePullPolicy: null}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
- name: gadgets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  namespaceSelector: null
  clientConfig: {caBundle: "", service: {namespace: default, name: gadgets}}
  rules: [{apiGroups: [gadgets.example.com], apiVersions: [v1], operations: [CREATE], resources: [gadgets]}]
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: described, labels: {}}
spec:
  size: 0
  version: "1.10"
  note: null
  tags: [a, b]
  tls: {}
  selector: {app: web}
  settings: {a.b: c}
  routes: [{path: /}]
  ports: [{port: 53}, {port: 53, protocol: UDP, name: dns}]
  free: {nothing: null, list: [{a: false}], empty: {}}
status: {ready: true}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: schemaless}
spec:
  note: null
  version: "1.10"
  tags: [a, b]
  tls: {secret: web}
  selector: {app: web}
  routes: [{path: /, weight: 2}]
  ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP, name: dns}]
  free: {nothing: null, list: [{a: false}], empty: {}}

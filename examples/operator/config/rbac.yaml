apiVersion: v1
kind: ServiceAccount
metadata: {name: fairlead-operator, namespace: fairlead-system}
---
# The operator has no right of its own to Secrets, or to anything that a chart holds.
# It watches releases as their tenants, who need list and watch on what they deploy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fairlead-operator}
rules:
  - {apiGroups: [fairlead.example.com], resources: [chartreleases], verbs: [get, list, watch, patch]}
  - {apiGroups: [fairlead.example.com], resources: [chartreleases/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # The names that spec.serviceAccountName may have. Never add the operator's own.
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [deployer], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairlead-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-operator}
subjects:
  - {kind: ServiceAccount, name: fairlead-operator, namespace: fairlead-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader-election, namespace: fairlead-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader-election, namespace: fairlead-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects:
  - {kind: ServiceAccount, name: fairlead-operator, namespace: fairlead-system}
---
# Whoever may edit a namespace may manage its ChartReleases.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-tenant
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [fairlead.example.com], resources: [chartreleases], verbs: [get, list, watch, create, update, patch, delete]}

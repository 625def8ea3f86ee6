apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: chartreleases.fairlead.example.com
spec:
  group: fairlead.example.com
  scope: Namespaced
  names: {kind: ChartRelease, plural: chartreleases, singular: chartrelease}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Suspended, type: boolean, jsonPath: .spec.suspend, priority: 1}
        - {name: Version, type: string, jsonPath: .status.chartVersion}
        - {name: Revision, type: integer, jsonPath: .status.revision}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A release of the same name, in the same namespace.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 53} # the limit of a release's name
            spec:
              type: object
              required: [chart]
              properties:
                chart:
                  type: object
                  required: [ref]
                  properties:
                    ref:
                      description: An oci:// reference, the URL of an archive, or a chart's name in the repository.
                      type: string
                      minLength: 1
                    repository:
                      description: The URL of a chart repository, or an oci:// path.
                      type: string
                    version:
                      description: A version or a range. The default is the newest that is no prerelease.
                      type: string
                    digest:
                      description: What the archive must hash to, as sha256:HEX.
                      type: string
                    plainHTTP:
                      description: Reach a registry without TLS.
                      type: boolean
                    secretName:
                      description: A Secret with username, password and ca.crt, each optional. The ServiceAccount reads it.
                      type: string
                values:
                  description: The chart's values.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                ignore:
                  description: Fields that are written when their object is created, and left alone afterwards.
                  type: array
                  items:
                    description: A rule needs a path, a manager or both. An empty group, kind, namespace or name matches all.
                    type: object
                    anyOf: [{required: [path]}, {required: [manager]}]
                    properties:
                      group: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string, description: "An object's name, which may contain *."}
                      path: {type: string, description: "A field, such as spec.replicas."}
                      manager: {type: string, description: Limits the rule to the fields that this field manager owns.}
                suspend:
                  description: Stop upgrading and repairing the release. Deleting the resource then leaves the release in place.
                  type: boolean
                onFailure:
                  description: What follows a failed install or upgrade. By default its objects stay.
                  type: string
                  enum: [roll-back, clean-up]
                maxFailures:
                  description: How often the same chart and values may fail to deploy, before the operator stops trying.
                  type: integer
                  format: int32
                  default: 3
                  minimum: 1
                retryToken:
                  description: Any text. Change it to try again after maxFailures.
                  type: string
                serviceAccountName:
                  description: The ServiceAccount of this namespace that the operator acts as.
                  type: string
                  default: deployer
                  pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                intervalSeconds:
                  description: How often to look for a newer chart in range. Drift is repaired at once.
                  type: integer
                  default: 300
                  minimum: 1
                  maximum: 86400
                timeoutSeconds:
                  description: The limit of each wait, for the download, the lock, a hook, readiness or deletion.
                  type: integer
                  default: 300
                  minimum: 1
                  maximum: 1800
            status:
              type: object
              properties:
                revision: {type: integer, description: The revision that was last deployed.}
                chartVersion: {type: string, description: The version of its chart.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string, maxLength: 32768}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}

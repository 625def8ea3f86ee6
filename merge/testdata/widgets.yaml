apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com, creationTimestamp: null}
spec:
  group: example.com
  scope: Namespaced
  preserveUnknownFields: false
  names: {plural: widgets, kind: Widget, shortNames: []}
  versions:
  - name: v1
    served: true
    storage: true
    deprecated: false
    subresources: {status: {}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size, priority: 0}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            description: ""
            required: []
            properties:
              size: {type: integer, minimum: 0, nullable: false}
              version: {type: string}
              enabled: {type: boolean, default: false}
              note: {type: string, nullable: true}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              settings: {type: object, additionalProperties: {type: string}}
              selector: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
              tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
              tls:
                type: object
                properties:
                  secret: {type: string}
                  mode: {type: string, default: strict}
                  issuer: {type: string}
              routes:
                type: array
                items:
                  type: object
                  properties:
                    path: {type: string}
                    weight: {type: integer, default: 1}
              ports:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [port, protocol]
                items:
                  type: object
                  required: [port]
                  properties:
                    port: {type: integer}
                    protocol: {type: string, default: TCP}
                    name: {type: string}
status: {acceptedNames: {kind: "", plural: ""}, conditions: [], storedVersions: []}

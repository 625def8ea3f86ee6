configMapGenerator:
  - name: settings
    literals: [colour=blue]
    options: {disableNameSuffixHash: true}

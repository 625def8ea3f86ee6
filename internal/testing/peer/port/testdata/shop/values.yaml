replicas: 1
tag: "1"
greeting: hello
cache:
  enabled: true

greeting: good morning
cache:
  size: 128

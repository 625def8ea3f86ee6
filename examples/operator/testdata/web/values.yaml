color: blue
gate: open
hook: false
workload: false
migration: false

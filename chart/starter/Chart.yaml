apiVersion: v2
name: "CHARTNAME"
description: A web server
type: application
version: 0.1.0
# The version of the application, and the default image tag.
appVersion: "1.28"

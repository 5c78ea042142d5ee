apiVersion: v2
name: evalmon
description: Streaming evaluation monitor for classifiers in production
type: application
version: 0.2.0
appVersion: "0.2.0"

apiVersion: v2
name: evalmon
description: Streaming evaluation monitor for classifiers in production
type: application
version: 0.1.0
appVersion: "0.1.0"

apiVersion: 1
providers:
  - name: evalmon
    type: file
    folder: evalmon
    options: {path: /generated/dashboards}

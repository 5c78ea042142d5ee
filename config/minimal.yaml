# The least that a model needs. It gets the default windows and alerts.
# Try it: evalmon serve --config config/minimal.yaml
models:
  model:

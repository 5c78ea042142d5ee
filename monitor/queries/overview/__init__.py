"""The overview of all models, with those that need attention first."""

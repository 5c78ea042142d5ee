"""The part of the workers' job that runs in `serve`."""

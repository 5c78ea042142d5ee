"""The `evalmon` command. Each subcommand loads its libraries only when it runs."""

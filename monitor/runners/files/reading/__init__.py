"""Reading whole files into an engine."""

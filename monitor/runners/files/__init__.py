"""A report on whole files: the engine, set up from what the files hold."""

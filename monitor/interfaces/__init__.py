"""The ways to reach evalmon: from Python, through the client, and by its commands."""

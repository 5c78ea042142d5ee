"""`report`, `explain`, `compare` and `replay`: the engine, run on whole files in memory."""

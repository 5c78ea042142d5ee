"""What every layer may use: errors, the clock, retries and storage."""

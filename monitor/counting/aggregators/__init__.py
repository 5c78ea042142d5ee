"""What is kept up to date from changes: windows, history, cohorts and examples."""

"""Figures as pure functions of counts. Undefined is NaN here, and never zero."""

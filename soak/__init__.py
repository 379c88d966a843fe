"""Runs real programs with and without tare, and fails when tare changes what one does."""

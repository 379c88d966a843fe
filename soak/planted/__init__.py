"""Programs on real frameworks, each with a planted cause and a twin without it."""

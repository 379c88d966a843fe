//! Profiles a command.

//! The commits of the repository.

//! Removes finished runs.

//! Agent profiles and their providers.

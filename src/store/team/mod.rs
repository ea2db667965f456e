//! What a served store keeps besides runs.

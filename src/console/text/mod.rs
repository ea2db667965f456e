//! Styled text, and the ways to make it from JSON, Markdown, diffs and files.

pub mod csv;
mod decode;
pub mod diff;
mod document;
mod line;
pub mod markdown;
pub mod patch;
mod plain;
mod styles;
pub mod syntax;
pub mod table;
pub mod tree;
mod viewport;

pub use decode::Decoded;
pub use document::Document;
pub use line::Line;
pub use plain::{HIGHLIGHT_BLOCK, Plain};
pub use styles::lines;
pub use viewport::Viewport;

//! Styled text, and the ways to make it from JSON, Markdown, diffs and files.

pub mod diff;
mod document;
mod line;
pub mod markdown;
mod plain;
pub mod syntax;
pub mod table;
pub mod tree;
mod viewport;

pub use document::Document;
pub use line::{Line, lines};
pub use plain::{HIGHLIGHT_BLOCK, Plain};
pub use viewport::Viewport;

//! Styled text, and the ways to make it from JSON, Markdown, diffs and files.
//!
//! A *line* is as long as its text. On the screen it wraps to one or more *rows*. Widths are
//! counted in *cells* of the terminal, of which a wide character takes two.

pub mod csv;
mod decode;
pub mod diff;
mod direction;
mod document;
mod file;
mod line;
pub mod markdown;
mod matches;
pub mod patch;
mod rows;
mod styles;
pub mod syntax;
pub mod table;
pub mod tree;
mod viewport;
mod word_wrap;

pub use decode::Decoded;
pub use direction::Direction;
pub use document::Document;
pub use file::{HIGHLIGHT_BLOCK, TextFile};
pub use line::Line;
pub use styles::output_lines;
pub use viewport::Viewport;

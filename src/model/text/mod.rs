//! Text helpers that every layer shares.

mod diff;
mod output;
mod phrase;
mod sanitize;
mod truncate;

pub use diff::diff;
pub use output::{readable, rows, style_codes, without_ending, without_styles};
pub use phrase::{capitalise, count, list, pairs, plain, size, suggest};
pub use sanitize::{clean, is_unsafe, is_variable_name, one_line};
pub use truncate::{head, tail, truncate};

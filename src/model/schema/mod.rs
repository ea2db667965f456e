//! JSON Schema: validation with errors that name the field, defaults, and secret fields.

mod bounds;
mod defaults;
mod formats;
mod marks;
mod pointer;
pub mod resolve;
#[cfg(test)]
mod tests;
mod unique_items;
mod validate;

pub use bounds::check_bounds;
pub use defaults::{default_pointers, fill_defaults};
pub use formats::format_problems;
pub use marks::{MASK, Mark, has_secrets, masked, secrets, without_secrets};
pub use pointer::{field_name, pointer};
pub use validate::{check, check_with_formats, describe, field_problems, problems, schema_error};

//! Jinja templates, run by minijinja.
//!
//! A template is expanded once. Its result is only ever data, and is never expanded again.
//!
//! `scope` expands templates for a run, and `inspect` looks at them for `check`. The other modules
//! change two things about minijinja: a number keeps its spelling (see `number`), and a missing
//! variable cannot quietly choose a route (see `undefined`). `bounds` limits what a template may
//! build.

mod bounds;
mod coerce;
mod compile;
mod filters;
mod inspect;
mod json;
mod number;
mod operators;
mod predicates;
mod scope;
mod stock;
#[cfg(test)]
mod tests;
mod undefined;
mod variables;

pub use inspect::{find_hyphenated_id, is_template, only_prints, syntax_error, variables};
pub use scope::Scope;

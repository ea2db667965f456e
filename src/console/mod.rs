//! The terminal console. An event goes in; new state and effects come out; drawing only reads.

mod commands;
mod draw;
mod event;
mod form;
mod layout;
mod pages;
mod popup;
mod runtime;
mod state;
#[cfg(test)]
mod tests;
mod text;
mod theme;

pub use runtime::{Options, open};

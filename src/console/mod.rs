//! The terminal console.
//!
//! An [`event::Event`] goes into `App::update`, which changes the state and returns a list of
//! [`effect::Effect`]s. The runtime carries those out, and their results come back as events.
//! Drawing only reads the state.
//!
//! Each part imports only from the rows below its own:
//!
//! ```text
//! runtime                   the loop, the terminal, and every call to a source
//! update  draw              how an event changes the state; how the state is painted
//! layout  popup  tab_bar    where things are on the screen
//! state                     everything that the console knows
//! event  dialog             what comes in; the dialog that confirms an action
//! effect                    what goes out
//! keymap
//! commands                  the table of commands
//! actions                   the table of what can be done to a run, and the project's forms
//! item
//! form  pages  view
//! text
//! theme
//! ```

mod actions;
mod commands;
mod dialog;
mod draw;
mod effect;
mod event;
mod form;
mod item;
mod keymap;
mod layout;
mod pages;
mod popup;
mod runtime;
mod state;
mod tab_bar;
#[cfg(test)]
mod tests;
mod text;
mod theme;
mod update;
mod view;

pub use runtime::{Opening, Options, open};

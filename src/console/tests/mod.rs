//! Keys in and screen out, against a scripted source and an injected clock.

mod deciding;
mod form_changes;
mod form_choices;
mod form_conditions;
mod form_property;
mod form_values;
mod forms;
mod harness;
mod lists;
mod read_ahead;
mod reading;
mod screens;
mod scripted;
mod settings;
mod truth;
mod viewers;

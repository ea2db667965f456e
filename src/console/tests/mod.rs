//! Keys in and screen out, against a scripted source and an injected clock.

mod deciding;
mod forms;
mod harness;
mod lists;
mod reading;
mod screens;
mod scripted;
mod settings;
mod viewers;

//! A console learns of changes that other processes make.

use serde_json::Value;

use super::rig::{Rig, finish, waiting};
use crate::support::{Terminal, text};

pub const EMPTY_INBOX: &str = "Nothing is waiting.";
/// The inbox's tab, with its count.
const ONE_GATE: &str = "Inbox 1 ";

pub fn an_open_console_sees_a_gate_come_and_go(rig: &impl Rig) {
    let console = Terminal::open(rig.project(), &[], 160, 30);
    console.shows(EMPTY_INBOX);
    let (run, gate) = waiting(rig);
    assert_shown_until_answered(rig, &console, &run, &gate);
}

/// The gate must be the only one. It is answered from another process.
pub fn assert_shown_until_answered(rig: &impl Rig, console: &Terminal, run: &str, gate: &Value) {
    console.shows(ONE_GATE);
    console.shows(text(&gate["title"]));
    finish(rig, run, gate);
    console.until(|screen| !screen.contents().contains(ONE_GATE));
}

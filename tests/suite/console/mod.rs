//! The console on a real pseudo-terminal.

mod journey;
mod notifications;
mod project;
mod terminal;

use crate::support::{Project, Terminal};

const APPROVAL: &str = "
steps:
  - {id: review, gate: approval, title: Ship it?, with: {note: looks small}}
  - {id: ship, effect: echo shipped >> log}
";

/// A console with one gate on screen.
fn with_a_gate(project: &Project) -> Terminal {
    project.start(APPROVAL);
    let terminal = Terminal::open(project, &[], 80, 24);
    terminal.shows("looks small");
    terminal
}

#[track_caller]
fn assert_restored(terminal: &Terminal) {
    terminal.until(|screen| {
        let mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
        !screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste() && !mouse
    });
    let flags = format!("{:?}", terminal.master.get_termios().unwrap().local_flags);
    assert!(
        flags.contains("ICANON") && flags.contains("ISIG"),
        "{flags}"
    );
}

//! Reads the terminal's input on a thread of its own.

use crossterm::event::{self, KeyEventKind};
use ratatui::layout::Size;
use tokio::sync::mpsc;

use crate::console::event::Event;

/// After each event it waits for [`Keyboard::read_next`], so it never takes keys that were meant
/// for an editor. Its thread is never joined, because a read on a closed terminal may not return.
pub struct Keyboard {
    events: mpsc::Receiver<Event>,
    go_ahead: std::sync::mpsc::Sender<()>,
}

impl Keyboard {
    pub fn start() -> Self {
        let (sender, events) = mpsc::channel(1);
        let (go_ahead, wait_for_go_ahead) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            while let Ok(input) = event::read() {
                let Some(event) = to_event(input) else {
                    continue;
                };
                if sender.blocking_send(event).is_err() || wait_for_go_ahead.recv().is_err() {
                    break;
                }
            }
        });
        Self { events, go_ahead }
    }

    /// `None` at the end of input.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    pub fn read_next(&self) {
        // If the thread has ended, `next` says so.
        let _ = self.go_ahead.send(());
    }
}

fn to_event(input: event::Event) -> Option<Event> {
    match input {
        event::Event::Key(key) if key.kind != KeyEventKind::Release => Some(Event::Key(key)),
        event::Event::Paste(text) => Some(Event::Paste(text)),
        event::Event::Mouse(mouse) => Some(Event::Mouse(mouse)),
        event::Event::Resize(width, height) => Some(Event::Resize(Size::new(width, height))),
        _ => None,
    }
}

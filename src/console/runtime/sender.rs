//! The channel on which background jobs report to the main loop.

use tokio::sync::mpsc;

use crate::console::event::Event;

#[derive(Clone)]
pub struct EventSender(mpsc::UnboundedSender<Event>);

pub fn channel() -> (EventSender, mpsc::UnboundedReceiver<Event>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (EventSender(sender), receiver)
}

impl EventSender {
    pub fn send(&self, event: Event) {
        // This fails only when the console has closed, and then there is nobody to tell.
        let _ = self.0.send(event);
    }
}

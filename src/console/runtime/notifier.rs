//! Runs the user's notify command once for each event, however many consoles are open.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::mpsc;

use super::blocking::run_blocking;
use super::sender::EventSender;
use crate::config::{self, OneOrMore};
use crate::console::effect::{AlertKind, Notification};
use crate::console::event::Event;
use crate::model::{Code, Refusal, Result, digest};
use crate::notify_command;

const MAX_CONCURRENT: usize = 4;
const CLAIM_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

pub struct Notifier(mpsc::UnboundedSender<Notification>);

impl Notifier {
    pub fn start(command: Option<OneOrMore>, events: EventSender) -> Self {
        let (sender, queue) = mpsc::unbounded_channel();
        if let Some(command) = command {
            tokio::spawn(deliver_all(command, queue, events));
        }
        Self(sender)
    }

    pub fn notify(&self, notification: Notification) {
        // With no command there is no receiver, and nothing to do.
        let _ = self.0.send(notification);
    }
}

async fn deliver_all(
    command: OneOrMore,
    mut queue: mpsc::UnboundedReceiver<Notification>,
    events: EventSender,
) {
    // Old claims only take up room, so a failure to remove them is not worth a message.
    let _ = tokio::task::spawn_blocking(remove_old_claims).await;
    let deliver_one = async |notification| {
        if let Err(refusal) = deliver(&command, notification).await {
            events.send(Event::Message(Err(refusal)));
        }
    };
    futures_util::stream::poll_fn(|context| queue.poll_recv(context))
        .for_each_concurrent(MAX_CONCURRENT, deliver_one)
        .await;
}

async fn deliver(command: &OneOrMore, notification: Notification) -> Result<()> {
    let name = claim_name(&notification);
    let is_ours = run_blocking(move || claim(&name)).await?;
    if !is_ours {
        return Ok(());
    }
    notify_command::run(
        &command.argv(),
        Path::new("."),
        &notification.payload.to_string(),
    )
    .await
    .map_err(|error| {
        Refusal::new(
            Code::IoError,
            format!("the notify command failed: {error}"),
            "Check [notify] in config.toml.",
        )
    })
}

/// Every console must work out the same name for the same event. So the source's name is left out,
/// since each console may call a source something else.
fn claim_name(notification: &Notification) -> String {
    let payload = &notification.payload;
    // A gate that was extended comes due again, and that is another event.
    let due_at = match notification.kind {
        AlertKind::NearlyDue => Some(&payload["due"]["at"]),
        AlertKind::NewGate => None,
    };
    let identity = json!([
        payload["event"],
        payload["run_id"],
        payload["gate_id"],
        due_at
    ]);
    digest(identity.to_string())
}

/// True if no other console has claimed the event. Creating a file is atomic, so exactly one wins.
fn claim(name: &str) -> Result<bool> {
    let created = claims_folder().and_then(|folder| std::fs::File::create_new(folder.join(name)));
    match created {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(Refusal::io("record a notification", &error)),
    }
}

fn claims_folder() -> io::Result<PathBuf> {
    let state = config::state_dir().ok_or(ErrorKind::NotFound)?;
    let folder = state.join("notified");
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn remove_old_claims() -> io::Result<()> {
    for claim in std::fs::read_dir(claims_folder()?)?.flatten() {
        if age(&claim).is_some_and(|age| age > CLAIM_LIFETIME) {
            let _ = std::fs::remove_file(claim.path());
        }
    }
    Ok(())
}

fn age(file: &std::fs::DirEntry) -> Option<Duration> {
    let modified = file.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}

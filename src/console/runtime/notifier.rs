//! Runs the user's notify command: once for each event, however many consoles hear of it.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::Events;
use super::reads::slowly;
use crate::config::{self, OneOrMore};
use crate::console::event::Event;
use crate::model::{Code, Refusal, Result, digest};

const TIMEOUT: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 4;
const CLAIMS_KEPT: Duration = Duration::from_secs(7 * 86_400);

pub struct Notifier(mpsc::UnboundedSender<Value>);

impl Notifier {
    pub fn new(command: Option<OneOrMore>, events: Events) -> Self {
        let (queue, mut waiting) = mpsc::unbounded_channel();
        if let Some(command) = command {
            tokio::spawn(async move {
                drop(slowly(forget_old_claims).await);
                let each = async |event| {
                    deliver(&command, event)
                        .await
                        .err()
                        .into_iter()
                        .for_each(|why| drop(events.send(Event::Said(Err(why)))))
                };
                futures_util::stream::poll_fn(|context| waiting.poll_recv(context))
                    .for_each_concurrent(AT_ONCE, each)
                    .await;
            });
        }
        Self(queue)
    }

    pub fn notify(&self, event: Value) {
        drop(self.0.send(event));
    }
}

async fn deliver(command: &OneOrMore, event: Value) -> Result<()> {
    // Not the source's name, which each console may spell its own way.
    let due = Some(&event["due"]["at"]).filter(|_| event["event"] == "nearly_due");
    let name = digest(json!([event["event"], event["run_id"], event["gate_id"], due]).to_string());
    if !slowly(move || claim(&name)).await? {
        return Ok(());
    }
    let argv = match command {
        OneOrMore::One(text) => &["/bin/sh".into(), "-c".into(), text.clone()][..],
        OneOrMore::More(argv) => argv,
    };
    let run = async {
        let (program, args) = argv.split_first().ok_or(ErrorKind::InvalidInput)?;
        let mut process = tokio::process::Command::new(program);
        process
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        let mut child = process.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A command need not read its input.
            drop(stdin.write_all(format!("{event}\n").as_bytes()).await);
        }
        let status = tokio::time::timeout(TIMEOUT, child.wait()).await??;
        if status.success() {
            Ok(())
        } else {
            Err(std::io::Error::other(status.to_string()))
        }
    };
    run.await.map_err(|error: std::io::Error| {
        Refusal::new(
            Code::IoError,
            format!("the notify command failed: {error}"),
            "Check [notify] in config.toml.",
        )
    })
}

fn claims() -> std::io::Result<std::path::PathBuf> {
    let folder = config::state_dir()
        .ok_or(ErrorKind::NotFound)?
        .join("notified");
    std::fs::create_dir_all(&folder).map(|()| folder)
}

/// Creating a file is atomic, so exactly one console gets each event.
fn claim(name: &str) -> Result<bool> {
    match claims().and_then(|folder| std::fs::File::create_new(folder.join(name))) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(Refusal::io("record a notification", &error)),
    }
}

fn forget_old_claims() -> Result<()> {
    for claim in claims()
        .and_then(std::fs::read_dir)
        .into_iter()
        .flatten()
        .flatten()
    {
        if claim
            .metadata()
            .and_then(|about| about.modified())
            .is_ok_and(|made| made.elapsed().is_ok_and(|age| age > CLAIMS_KEPT))
        {
            drop(std::fs::remove_file(claim.path()));
        }
    }
    Ok(())
}

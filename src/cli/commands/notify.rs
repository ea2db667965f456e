//! `holdpoint notify test`.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Code, Notification, Refusal, Result, Time};
use crate::notifications::{Sender, Target};
use crate::store::new_id;
use crate::workflow::PROJECT_FILE;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send one message to each target in holdpoint.toml, now, with this shell's variables
    Test,
}

pub async fn run(context: &Context, Command::Test: Command) -> Result<Exit> {
    context.check_writable()?;
    context.check_local_only("notify test")?;
    let project = context.local.engine.store.project();
    let mut targets = Target::load_all(project)?;
    if targets.is_empty() {
        let message = format!(
            "{} has no [[notify]] table",
            project.join(PROJECT_FILE).display()
        );
        return Err(Refusal::new(
            Code::NotFound,
            message,
            "Add one with `url_env` or `command`.",
        ));
    }
    let mut seen = HashSet::new();
    targets.retain(|target| seen.insert(target.destination()));
    let title = format!("A test from {}", context.who.name);
    let message = Notification {
        id: format!("test-{}", new_id()?),
        text: format!("{title}: holdpoint's notifications reach this place."),
        title,
        at: Time::now(),
        ..Notification::default()
    };
    let send = async |target: &Target| Sender::new(target.clone(), project).send(&message).await;
    let results = join_all(targets.iter().map(send)).await;
    let errors = results
        .into_iter()
        .map(|result| result.err().map(|failure| failure.why));
    let outcomes: Vec<_> = targets.iter().map(Target::name).zip(errors).collect();
    if context.flags.json {
        let outcomes = outcomes
            .iter()
            .map(|(name, error)| json!({"target": name, "ok": error.is_none(), "error": error}));
        output::json(&Vec::from_iter(outcomes));
    } else {
        for (name, error) in &outcomes {
            output::line(&match error {
                None => format!("Sent to {name}."),
                Some(why) => format!("Not sent to {name}: {why}."),
            });
        }
    }
    Ok(Exit::failed_if(
        outcomes.iter().any(|(_, error)| error.is_some()),
    ))
}

//! `holdpoint agents`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use serde::Serialize;

use crate::agent::{Profiles, Provider, STARTER_CONFIG};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::layout::{self, Facts};
use crate::cli::output;
use crate::files;
use crate::model::{Code, Refusal, Result};
use crate::workflow::PROJECT_FILE;

#[derive(clap::Args)]
pub struct Args {
    /// Add a starter profile to holdpoint.toml first
    #[arg(long)]
    init: bool,
}

#[derive(Default, Serialize)]
struct ProfileStatus<'a> {
    name: &'a str,
    provider: Option<Provider>,
    model: Option<String>,
    /// The keys of `[agent_gates]` that name this profile.
    gates: Vec<&'a str>,
    ready: bool,
    /// Why it is not ready.
    reason: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    if args.init {
        add_starter(context)?;
    }
    let profiles = context.local.engine.profiles()?;
    // A profile that `[agent_gates]` names but nothing defines is listed too, as not ready.
    let mut names: BTreeSet<&str> = profiles.names().collect();
    names.extend(profiles.agent_gates.values().map(String::as_str));
    let statuses: Vec<_> = names
        .into_iter()
        .map(|name| status(&profiles, name))
        .collect();

    if context.flags.json {
        output::json(&statuses);
    } else if statuses.is_empty() {
        output::line("No agent profile is set up. `holdpoint agents --init` writes a starter.");
    } else {
        print(&statuses);
    }
    Ok(Exit::Done)
}

fn status<'a>(profiles: &'a Profiles, name: &'a str) -> ProfileStatus<'a> {
    let mut status = ProfileStatus {
        name,
        ..ProfileStatus::default()
    };
    match profiles.get(name) {
        Ok(profile) => {
            status.provider = Some(profile.provider);
            status.model.clone_from(&profile.model);
            status.reason = profile.check_ready().err();
        }
        Err(refusal) => status.reason = Some(refusal.message),
    }
    status.ready = status.reason.is_none();
    for (gate, profile) in &profiles.agent_gates {
        if profile == name {
            status.gates.push(gate);
        }
    }
    status
}

fn print(statuses: &[ProfileStatus]) {
    let headings = ["PROFILE", "PROVIDER", "MODEL", "ANSWERS", "STATE"];
    layout::table(headings, statuses.iter().map(table_row));
    let mut reasons = Facts::default();
    for status in statuses {
        reasons.add_optional(&format!("{}:", status.name), status.reason.as_ref());
    }
    reasons.print();
}

fn table_row(status: &ProfileStatus) -> [String; 5] {
    let provider = match status.provider {
        Some(Provider::Replay) => "replay (scripted)",
        Some(provider) => provider.word(),
        None => "",
    };
    let state = if status.ready { "ready" } else { "not ready" };
    [
        status.name.into(),
        provider.into(),
        status.model.clone().unwrap_or_default(),
        status.gates.join(", "),
        state.into(),
    ]
}

fn add_starter(context: &Context) -> Result<()> {
    context.check_writable()?;
    let path = context.local.engine.store.project().join(PROJECT_FILE);
    let present: toml::Table = files::read_toml(&path)?;
    if present.contains_key("agents") || present.contains_key("agent_gates") {
        let message = format!("{} already sets up agents", path.display());
        let hint = "Nothing was changed. Edit the file to add a profile.";
        return Err(Refusal::new(Code::NotAllowed, message, hint));
    }
    append_starter(&path)
        .map_err(|error| Refusal::io(format_args!("write {}", path.display()), &error))?;
    output::note(&format!("Added a starter profile to {}.", path.display()));
    Ok(())
}

fn append_starter(path: &Path) -> std::io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let is_empty = file.metadata()?.len() == 0;
    let gap = if is_empty { "" } else { "\n" };
    file.write_all(format!("{gap}{STARTER_CONFIG}").as_bytes())
}

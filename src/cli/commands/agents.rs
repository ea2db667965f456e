//! `holdpoint agents`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::agent::{Provider, STARTER_CONFIG};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::layout::{self, Facts};
use crate::cli::output;
use crate::files;
use crate::model::{AgentProfile, Code, Refusal, Result, Usage};
use crate::workflow::PROJECT_FILE;

#[derive(clap::Args)]
pub struct Args {
    /// Add a starter profile to holdpoint.toml first
    #[arg(long)]
    init: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    if args.init {
        add_starter(context)?;
    }
    let profiles = if context.names_other_source() && !args.init {
        context.destination()?.agent_profiles().await?
    } else {
        context.local.engine.agent_profiles()?
    };
    if context.flags.json {
        output::json(&profiles);
    } else if profiles.is_empty() {
        output::line("No agent profile is set up. `holdpoint agents --init` writes a starter.");
    } else {
        print(&profiles);
    }
    Ok(Exit::Done)
}

fn print(profiles: &[AgentProfile]) {
    let headings = ["PROFILE", "PROVIDER", "MODEL", "ANSWERS", "STATE", "SPENT"];
    layout::table(headings, profiles.iter().map(table_row));
    let mut reasons = Facts::default();
    for profile in profiles {
        reasons.add_optional(&format!("{}:", profile.name), profile.reason.as_ref());
    }
    reasons.print();
}

fn table_row(profile: &AgentProfile) -> [String; 6] {
    let mut provider = profile.provider.clone().unwrap_or_default();
    if provider == Provider::Replay.word() {
        provider += " (scripted)";
    }
    let spent = (profile.usage != Usage::default()).then(|| profile.usage.describe());
    [
        profile.name.clone(),
        provider,
        profile.model.clone().unwrap_or_default(),
        profile.gates.join(", "),
        profile.state().into(),
        spent.unwrap_or_default(),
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

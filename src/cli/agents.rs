//! The commands for agent profiles and assistants.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Context, Exit, output};
use crate::agent::{Profiles, Provider, STARTER};
use crate::config::{Config, SourceKind, SourceSpec};
use crate::mcp;
use crate::model::{Actor, Code, Refusal, Result, Who};
use crate::source::{LOCAL, Source};
use crate::workflow::PROJECT_FILE;

const CLOCK_RETRY: Duration = Duration::from_secs(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the project's agent profiles, and say whether each is ready
    Agents {
        /// Add a starter profile to holdpoint.toml first
        #[arg(long)]
        init: bool,
    },
    /// Serve an assistant over MCP, on stdin and stdout
    Mcp,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    provider: Option<Provider>,
    model: Option<String>,
    /// The keys of `[agent_gates]` that lead to it.
    gates: Vec<&'a str>,
    ready: bool,
    reason: Option<String>,
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Agents { init } => {
            if init {
                add_starter(context)?;
            }
            list(&context.local.engine.profiles()?, context.flags.json);
        }
        Command::Mcp => serve_assistant(context).await?,
    }
    Ok(Exit::Done)
}

fn list(profiles: &Profiles, json: bool) {
    let names: BTreeSet<_> = profiles
        .names()
        .chain(profiles.agent_gates.values().map(String::as_str))
        .collect();
    let listed = names.into_iter().map(|name| {
        let (provider, model, reason) = match profiles.get(name) {
            Ok(profile) => (
                Some(profile.provider),
                profile.model.clone(),
                profile.ready().err(),
            ),
            Err(refusal) => (None, None, Some(refusal.message)),
        };
        let gates = profiles
            .agent_gates
            .iter()
            .filter(|(_, to)| *to == name)
            .map(|(key, _)| key.as_str())
            .collect();
        Listed {
            name,
            provider,
            model,
            gates,
            ready: reason.is_none(),
            reason,
        }
    });
    let listed: Vec<_> = listed.collect();
    if json {
        return output::json(&listed);
    }
    if listed.is_empty() {
        return output::line(
            "No agent profile is set up. `holdpoint agents --init` writes a starter.",
        );
    }
    let rows = listed.iter().map(|row| {
        let provider = match row.provider {
            Some(Provider::Replay) => "replay (scripted)",
            other => other.map_or("", Provider::word),
        };
        let ready = if row.ready { "ready" } else { "not ready" };
        [
            row.name.into(),
            provider.into(),
            row.model.clone().unwrap_or_default(),
            row.gates.join(", "),
            ready.into(),
        ]
    });
    output::table(["PROFILE", "PROVIDER", "MODEL", "ANSWERS", "STATE"], rows);
    let mut reasons = output::Facts::default();
    listed
        .iter()
        .for_each(|row| reasons.maybe(&format!("{}:", row.name), row.reason.as_ref()));
    reasons.print();
}

fn add_starter(context: &Context) -> Result<()> {
    context.may_write()?;
    let path = context.local.engine.store.project().join(PROJECT_FILE);
    let present: toml::Table = crate::files::read_toml(&path)?;
    if present.contains_key("agents") || present.contains_key("agent_gates") {
        let message = format!("{} already sets up agents", path.display());
        return Err(Refusal::new(
            Code::NotAllowed,
            message,
            "Nothing was changed. Edit the file to add a profile.",
        ));
    }
    let file = std::fs::File::options()
        .append(true)
        .create(true)
        .open(&path);
    file.and_then(|mut file| {
        let gap = if file.metadata()?.len() == 0 {
            ""
        } else {
            "\n"
        };
        file.write_all(format!("{gap}{STARTER}").as_bytes())
    })
    .map_err(|error| Refusal::io(format_args!("write {}", path.display()), &error))?;
    output::note(&format!("Added a starter profile to {}.", path.display()));
    Ok(())
}

async fn serve_assistant(context: &Context) -> Result<()> {
    let mut flags = context.flags.clone();
    flags.sources = vec![source_for_assistants(&flags.sources)?];
    let (cwd, person, local) = (
        context.cwd.clone(),
        context.who.clone(),
        context.local.clone(),
    );
    let settings = mcp::Settings {
        project: local.engine.store.project().into(),
        cwd: cwd.clone(),
        read_only: flags.read_only,
    };
    let connect = move |assistant: &str| -> Result<Arc<dyn Source>> {
        let who = Who {
            actor: Actor::Assistant,
            assistant: Some(assistant.into()),
            ..person.clone()
        };
        let context = Context {
            flags: flags.clone(),
            cwd: cwd.clone(),
            local: local.for_caller(who.clone()),
            who,
        };
        Ok(context.sources()?.first().clone())
    };
    // The clock runs before the client has named itself, and acts under its own name.
    let clock = connect("")?;
    tokio::spawn(async move {
        while let Err(refusal) = clock.keep_time().await {
            output::note(&format!("warning: the clock did not tick: {refusal}"));
            tokio::time::sleep(CLOCK_RETRY).await;
        }
    });
    mcp::serve(settings, Box::new(connect)).await
}

/// Any other engine would take the assistant for the person it works for, and let it approve.
fn source_for_assistants(named: &[String]) -> Result<String> {
    let hint = "Leave --source out, or name one holdpoint server.";
    let flag = match named {
        [] => LOCAL,
        [one] => one,
        _ => {
            return Err(Refusal::new(
                Code::InvalidConfig,
                "`mcp` serves one source",
                hint,
            ));
        }
    };
    let spec = match flag {
        LOCAL => None,
        _ if flag.contains('=') => Some(SourceSpec::parse(flag)?),
        name => Config::load()?
            .sources
            .remove(name)
            .map(|settings| SourceSpec::new(name, settings))
            .transpose()?,
    };
    match spec.filter(|spec| spec.kind != SourceKind::Holdpoint) {
        Some(spec) => Err(Refusal::new(
            Code::NotAllowed,
            format!("{} cannot tell an assistant from a person", spec.kind),
            hint,
        )),
        None => Ok(flag.into()),
    }
}

//! `holdpoint hook install`, `uninstall` and `status`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{layout, output};
use crate::config::TokenPlace;
use crate::hook::install::SettingsFile;
use crate::hook::{Assistant, LastCall, project_root};
use crate::model::{Code, Refusal, Result, Time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send an assistant's permission requests to holdpoint; with --store or --source, to that one
    Install {
        #[command(flatten)]
        place: Place,
        /// A role that must approve each request; repeatable
        #[arg(long = "role", value_name = "ROLE")]
        roles: Vec<String>,
    },
    /// Take the hook out of an assistant's settings
    Uninstall(Place),
    /// Say for each assistant whether the hook is installed, and when it last called
    Status,
}

#[derive(clap::Args)]
pub struct Place {
    /// claude, codex or gemini
    #[arg(value_name = "NAME")]
    assistant: Assistant,
    /// In this project's settings, and not in your own
    #[arg(long)]
    project: bool,
}

#[derive(Serialize)]
struct Status {
    assistant: Assistant,
    installed: bool,
    /// The settings that have the hook.
    files: Vec<PathBuf>,
    #[serde(flatten)]
    last: LastCall,
}

pub fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Install { place, roles } => {
            let command = command_line(context, place.assistant, &roles)?;
            change(context, &place, Some(&command))?;
            output::note(next_step(place.assistant));
        }
        Command::Uninstall(place) => change(context, &place, None)?,
        Command::Status => print_status(context),
    }
    Ok(Exit::Done)
}

/// Everything is on the command line, since Codex may run a hook with another terminal's variables.
fn command_line(context: &Context, assistant: Assistant, roles: &[String]) -> Result<String> {
    let program = std::env::current_exe()
        .map_err(|error| Refusal::io("find holdpoint's own program", &error))?;
    let mut words = vec![
        program.display().to_string(),
        "hook".into(),
        assistant.to_string(),
    ];
    let mut add = |flag: &str, value: &str| words.extend([flag.into(), value.into()]);
    if context.names_store() {
        add(
            "--store",
            &context.local.engine.store.dir().to_string_lossy(),
        );
    }
    if let Some(source) = context.source_for_assistants()? {
        add("--source", &checked_source(context, source)?);
    }
    if let Some(name) = context.flags.name.as_ref().filter(|name| !name.is_empty()) {
        add("--as", name);
    }
    roles.iter().for_each(|role| add("--role", role));
    shlex::try_join(words.iter().map(String::as_str))
        .map_err(|error| Refusal::new(Code::InvalidConfig, error.to_string(), "Check the flags."))
}

/// The value of `--source` as the hook must be given it, in whatever folder it runs.
fn checked_source(context: &Context, flag: &str) -> Result<String> {
    context.sources()?;
    match context.spec_of(flag)?.and_then(|spec| spec.token) {
        Some(TokenPlace::File(path)) if path.is_relative() => {
            let message = format!(
                "the hook would not find {} from another folder",
                path.display()
            );
            return Err(Refusal::new(
                Code::InvalidConfig,
                message,
                "Give token_file a whole path.",
            ));
        }
        Some(TokenPlace::Variable(name)) => output::warn(&format!(
            "an assistant may not pass ${name} to its hook; token_file is surer"
        )),
        _ => {}
    }
    Ok(flag.into())
}

fn change(context: &Context, place: &Place, command: Option<&str>) -> Result<()> {
    context.check_writable()?;
    let file = if place.project {
        SettingsFile::of_project(place.assistant, project_root(&context.cwd))
    } else {
        SettingsFile::of_user(place.assistant)?
    };
    let diff = file.set_hook(command)?;
    let path = file.path.display();
    if context.flags.json {
        output::json(&json!({
            "assistant": place.assistant,
            "file": path.to_string(),
            "installed": command.is_some(),
            "changed": !diff.is_empty(),
            "diff": diff,
        }));
    } else if !diff.is_empty() {
        output::line(&format!("Changed {path}:\n{}", diff.trim_end()));
    } else if command.is_some() {
        output::line(&format!("{path} already has the hook."));
    } else {
        output::line(&format!("{path} has no hook of holdpoint's."));
    }
    Ok(())
}

fn next_step(assistant: Assistant) -> &'static str {
    match assistant {
        Assistant::Claude => {
            "Start Claude Code again. Then run `holdpoint` in any folder to see its requests."
        }
        Assistant::Codex => {
            "Start Codex again, and trust the hook when it asks you to review it.\n\
             Then run `holdpoint` in any folder to see its requests."
        }
        Assistant::Gemini => {
            "Start Gemini CLI again, in a trusted folder. Then run `holdpoint` to see its requests.\n\
             Gemini still shows its own prompt after you allow a call. docs/permissions.md has a policy \
             that stops this, and its risk."
        }
    }
}

fn print_status(context: &Context) {
    let statuses = Assistant::ALL.map(|assistant| status(assistant, project_root(&context.cwd)));
    if context.flags.json {
        return output::json(&statuses);
    }
    let row = |status: &Status| {
        let files: Vec<_> = status
            .files
            .iter()
            .map(|file| file.to_string_lossy())
            .collect();
        [
            status.assistant.to_string(),
            if status.installed { "yes" } else { "no" }.into(),
            status
                .last
                .at
                .map_or("never".into(), |at| at.relative(Time::now())),
            files.join(", "),
        ]
    };
    layout::table(
        ["ASSISTANT", "INSTALLED", "LAST CALLED", "IN"],
        statuses.iter().map(row),
    );
    for status in &statuses {
        if let Some(fault) = &status.last.fault {
            output::line(&format!(
                "The last fault of the {} hook was at {fault}",
                status.assistant
            ));
        }
    }
}

fn status(assistant: Assistant, project: &Path) -> Status {
    let mut files = Vec::new();
    let of_project = SettingsFile::of_project(assistant, project);
    for file in SettingsFile::of_user(assistant)
        .into_iter()
        .chain([of_project])
    {
        match file.has_hook() {
            Ok(true) if !files.contains(&file.path) => files.push(file.path),
            Ok(_) => {}
            Err(refusal) => output::warn(&refusal.message),
        }
    }
    Status {
        assistant,
        installed: !files.is_empty(),
        files,
        last: LastCall::read(assistant),
    }
}

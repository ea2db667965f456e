//! The `[[notify]]` tables of `holdpoint.toml`.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::OneOrMore;
use crate::files;
use crate::model::policy::Roles;
use crate::model::{Code, Notification, Occasion, Refusal, Result, digest, text, time};
use crate::workflow::PROJECT_FILE;

const DUE_WITHIN: Duration = Duration::from_mins(15);

crate::model::words! {
    #[derive(Default)]
    Format { #[default] Json = "json", Slack = "slack" }
}

#[derive(Clone, PartialEq, Serialize)]
pub enum Way {
    /// The name of the variable that holds the address, which is a secret.
    Webhook(String),
    Command(Vec<String>),
}

#[derive(Clone, Serialize)]
pub struct Target {
    pub way: Way,
    pub format: Format,
    pub secret_env: Option<String>,
    /// Empty for all. So are `roles` and `workflows`.
    events: Vec<Occasion>,
    roles: Vec<String>,
    workflows: Vec<String>,
    pub remind_every: Option<Duration>,
    pub due_within: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    notify: Vec<Table>,
    roles: Roles,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    events: Option<Vec<String>>,
    url_env: Option<String>,
    command: Option<OneOrMore>,
    format: Option<String>,
    secret_env: Option<String>,
    roles: Vec<String>,
    workflows: Vec<String>,
    remind_every: Option<String>,
    due_within: Option<String>,
}

/// It does not parse the file, so that a decision neither waits for that, nor loses its notification
/// to a mistake that someone is about to correct.
pub fn may_have_targets(project: &Path) -> bool {
    let text = files::read_text(&project.join(PROJECT_FILE));
    text.is_ok_and(|text| text.contains("notify"))
}

/// The variables that hold the targets' addresses and secrets.
pub fn secret_variables(project: &Path) -> Vec<String> {
    let targets = may_have_targets(project).then(|| Target::load_all(project));
    let of_target = |target: Target| match target.way {
        Way::Webhook(variable) => [Some(variable), target.secret_env],
        Way::Command(_) => [None, target.secret_env],
    };
    targets
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(of_target)
        .flatten()
        .collect()
}

impl Target {
    pub fn load_all(project: &Path) -> Result<Vec<Self>> {
        let file: File = files::read_toml(&project.join(PROJECT_FILE))?;
        let read = |(table, number)| {
            Self::new(table, &file.roles).map_err(|why| {
                let message = format!("{PROJECT_FILE}, [[notify]] number {number}: {why}");
                Refusal::new(Code::InvalidConfig, message, "Correct that and try again.")
            })
        };
        let targets: Vec<_> = file
            .notify
            .into_iter()
            .zip(1..)
            .map(read)
            .collect::<Result<_>>()?;
        if let Some(target) = targets
            .iter()
            .find(|one| targets.iter().any(|other| one.clashes_with(other)))
        {
            let message = format!(
                "{PROJECT_FILE} gives {} more than one `format` or `secret_env`",
                target.name()
            );
            return Err(Refusal::new(
                Code::InvalidConfig,
                message,
                "Make its [[notify]] tables agree.",
            ));
        }
        Ok(targets)
    }

    fn new(table: Table, roles: &Roles) -> Result<Self, String> {
        let way = match (table.url_env, table.command) {
            (Some(name), None) => Way::Webhook(variable("url_env", name)?),
            (None, Some(command)) if !command.items().is_empty() => Way::Command(command.argv()),
            _ => return Err("give either `url_env` or `command`".into()),
        };
        if let Some(role) = table.roles.iter().find(|role| !roles.contains_key(*role)) {
            let suggestion = text::suggest(role, &Vec::from_iter(roles.keys()));
            return Err(format!("`{role}` is not under [roles]; {suggestion}"));
        }
        if table.events.as_ref().is_some_and(Vec::is_empty) {
            return Err("`events` is empty; leave it out for all of them".into());
        }
        let events = table.events.iter().flatten().map(|word| word.parse());
        let format = table.format.map(|word| word.parse()).transpose()?;
        Ok(Self {
            way,
            format: format.unwrap_or_default(),
            secret_env: table
                .secret_env
                .map(|name| variable("secret_env", name))
                .transpose()?,
            events: events.collect::<Result<_, _>>()?,
            roles: table.roles,
            workflows: table.workflows,
            remind_every: duration("remind_every", table.remind_every)?,
            due_within: duration("due_within", table.due_within)?.unwrap_or(DUE_WITHIN),
        })
    }

    /// Those that share a queue must send in the same way.
    fn clashes_with(&self, other: &Self) -> bool {
        self.way == other.way
            && (self.format, &self.secret_env) != (other.format, &other.secret_env)
    }

    /// What it is called in messages. A command's arguments are left out, since they may hold a secret.
    pub fn name(&self) -> String {
        match &self.way {
            Way::Webhook(variable) => format!("${variable}"),
            Way::Command(argv) => {
                let program = match &argv[..] {
                    [_, flag, script] if flag == "-c" => script,
                    _ => &argv[0],
                };
                let first_word = program.trim().split([' ', '=']).next().unwrap_or_default();
                format!("the command `{}`", text::one_line(first_word))
            }
        }
    }

    /// Names its queue. Targets that differ only in what they want share one, so that changing a
    /// filter loses nothing, and nobody hears a thing twice.
    pub fn destination(&self) -> String {
        short_digest(json!(self.way))
    }

    /// Names its reminders, which start afresh when any setting changes.
    pub fn key(&self) -> String {
        short_digest(json!(self))
    }

    pub fn wants_occasion(&self, occasion: Occasion) -> bool {
        self.events.is_empty() || self.events.contains(&occasion)
    }

    pub fn wants_workflow(&self, name: &str) -> bool {
        self.workflows.is_empty() || self.workflows.iter().any(|wanted| wanted == name)
    }

    /// `roles` narrows only what is said of gates, since a failure is no role's to sign.
    pub fn wants(&self, message: &Notification) -> bool {
        let is_of_gate = message.status.is_some();
        let can_act = self.roles.iter().any(|role| message.roles.contains(role));
        self.wants_occasion(message.event)
            && self.wants_workflow(&message.workflow)
            && (self.roles.is_empty() || !is_of_gate || can_act)
    }
}

fn short_digest(value: serde_json::Value) -> String {
    text::head(&digest(value.to_string()), 16).into()
}

/// The message does not quote it, in case it is the secret itself.
fn variable(key: &str, name: String) -> Result<String, String> {
    if !text::is_variable_name(&name) || name.starts_with("whsec_") {
        return Err(format!(
            "`{key}` must be the name of a variable, and not what it holds"
        ));
    }
    Ok(name)
}

fn duration(key: &str, text: Option<String>) -> Result<Option<Duration>, String> {
    match text.as_deref().map(time::parse_duration).transpose() {
        Ok(Some(duration)) if duration < Duration::from_secs(1) => {
            Err(format!("`{key}` must be at least 1s"))
        }
        read => read.map_err(|why| format!("`{key}`: {why}")),
    }
}

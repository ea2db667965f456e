//! Reads `[agents]` and `[agent_gates]` from the project file, and finds the profile for a gate.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::profile::Profile;
use crate::files;
use crate::model::{Code, ProfileEdit, Refusal, Result, text};

/// The key in `[agent_gates]` for gates that no other key matches.
const DEFAULT_GATE: &str = "default";
const HINT: &str =
    "Profiles are under [agents.NAME] in holdpoint.toml; `holdpoint agents` checks them.";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Profiles {
    /// Each is parsed only when it is asked for, so that a mistake in one leaves the others usable.
    agents: BTreeMap<String, toml::Value>,
    /// Maps `workflow/step`, a gate's `agent`, or `default` to the name of a profile.
    pub agent_gates: BTreeMap<String, String>,
    #[serde(skip)]
    project: PathBuf,
}

impl Profiles {
    pub fn load(project_file: &Path) -> Result<Self> {
        Ok(Self {
            project: project_file.parent().unwrap_or(project_file).into(),
            ..files::read_toml(project_file)?
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.agents.keys().map(String::as_str)
    }

    /// Those of the profile's settings that an edit covers, as the file has them.
    pub fn editable_settings(&self, name: &str) -> Map<String, Value> {
        let with_value =
            |key: &str| Some((key.to_owned(), json!(self.agents.get(name)?.get(key)?)));
        ProfileEdit::SETTINGS
            .into_iter()
            .filter_map(with_value)
            .collect()
    }

    /// The name of the profile for a gate, by the most specific key in `[agent_gates]`.
    /// There may be no profile of that name.
    pub fn name_for_gate(&self, workflow: &str, step: &str, agent: Option<&str>) -> Option<&str> {
        let qualified_step = format!("{workflow}/{step}");
        let keys = [Some(qualified_step.as_str()), agent, Some(DEFAULT_GATE)];
        keys.into_iter()
            .flatten()
            .find_map(|key| self.agent_gates.get(key))
            .map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Result<Profile> {
        let Some(table) = self.agents.get(name) else {
            let suggestion = text::suggest(name, &self.names().collect::<Vec<_>>());
            let message = format!("there is no profile `{name}` in holdpoint.toml; {suggestion}");
            return Err(Refusal::new(Code::NotFound, message, HINT));
        };
        let invalid = |why: &str| {
            let message = format!("[agents.{name}] in holdpoint.toml: {why}");
            Refusal::new(Code::InvalidConfig, message, HINT)
        };
        if table.get("api_key").is_some() {
            let why = "keep the key in an environment variable, and name that with `api_key_env`";
            return Err(invalid(why));
        }
        let mut profile: Profile = table.clone().try_into().map_err(|error| {
            let on_one_line = error.to_string().trim().replace('\n', " ");
            invalid(&on_one_line)
        })?;
        if let Some(why) = profile.invalid_setting() {
            return Err(invalid(why));
        }
        profile.project.clone_from(&self.project);
        Ok(profile)
    }
}

//! The project's `holdpoint.toml`, as far as workflows need it.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::files;
use crate::model::Result;
use crate::model::policy::Roles;

pub const PROJECT_FILE: &str = "holdpoint.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    pub roles: Roles,
    // `agent::Profiles` reads these two. They are listed so that they do not count as unknown keys.
    #[serde(rename = "agents")]
    _agents: IgnoredAny,
    #[serde(rename = "agent_gates")]
    _agent_gates: IgnoredAny,
    // So that a mistake in a target, which `notifications::Target` reads, stops no run.
    #[serde(rename = "notify")]
    _notify: IgnoredAny,
}

impl Project {
    pub fn load(root: &Path) -> Result<Self> {
        files::read_toml(&root.join(PROJECT_FILE))
    }
}

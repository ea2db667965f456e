//! `[agents.NAME]` and `[agent_gates]` in the project file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::Outcome;
use super::secret::Secret;
use crate::files;
use crate::model::{Code, Refusal, Result, Usage, text, time};

const DEFAULT_GATE: &str = "default";

crate::model::words! {
    Provider { Anthropic = "anthropic", Openai = "openai", ClaudeCli = "claude-cli", Replay = "replay" }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Profiles {
    /// Read one at a time, so that a fault in one leaves the others usable.
    agents: BTreeMap<String, toml::Value>,
    /// From `workflow/step`, a gate's `agent` name or `default`, to a profile.
    pub agent_gates: BTreeMap<String, String>,
    #[serde(skip)]
    project: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(deserialize_with = "provider")]
    pub provider: Provider,
    pub model: Option<String>,
    pub(super) base_url: Option<String>,
    api_key_env: Option<String>,
    pub(super) system: Option<String>,
    #[serde(default = "number::<4>")]
    pub(super) max_iterations: usize,
    #[serde(default = "number::<2>")]
    pub(super) max_retries: usize,
    #[serde(default = "number::<262_144>")]
    pub(super) max_input_bytes: usize,
    pub(super) max_tokens: Option<u64>,
    #[serde(default = "minutes::<30>", deserialize_with = "duration")]
    pub(super) timeout: Duration,
    #[serde(default = "minutes::<2>", deserialize_with = "duration")]
    pub(super) stall_timeout: Duration,
    #[serde(default)]
    pub(super) thinking: bool,
    /// More fields for each request's body.
    #[serde(default)]
    pub(super) extra: toml::Table,
    /// US dollars for a million tokens.
    input_price: Option<f64>,
    cached_input_price: Option<f64>,
    output_price: Option<f64>,
    pub(super) command: Option<PathBuf>,
    pub(super) max_budget_usd: Option<f64>,
    pub(super) script: Option<PathBuf>,
    #[serde(default = "number::<60>")]
    pub(super) tokens_per_second: usize,
    #[serde(skip)]
    pub(super) project: PathBuf,
}

/// One request's counts, as its server last gave them.
#[derive(Clone, Copy, Default)]
pub struct Tokens {
    /// All input, `cached` included.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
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

    /// The name of the profile for a gate. It need not be defined.
    pub fn matching(&self, workflow: &str, step: &str, agent: Option<&str>) -> Option<&str> {
        let place = format!("{workflow}/{step}");
        let keys = [Some(place.as_str()), agent, Some(DEFAULT_GATE)];
        keys.into_iter()
            .flatten()
            .find_map(|key| self.agent_gates.get(key))
            .map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Result<Profile> {
        let hint =
            "Profiles are under [agents.NAME] in holdpoint.toml; `holdpoint agents` checks them.";
        let table = self.agents.get(name).ok_or_else(|| {
            let near = text::suggest(name, &self.names().collect::<Vec<_>>());
            Refusal::new(
                Code::NotFound,
                format!("there is no profile `{name}` in holdpoint.toml; {near}"),
                hint,
            )
        })?;
        let wrong = |why| {
            Refusal::new(
                Code::InvalidConfig,
                format!("[agents.{name}] in holdpoint.toml: {why}"),
                hint,
            )
        };
        if table.get("api_key").is_some() {
            return Err(wrong(
                "keep the key in an environment variable, and name that with `api_key_env`".into(),
            ));
        }
        let profile = table.clone().try_into::<Profile>();
        let profile =
            profile.map_err(|error| wrong(error.to_string().trim().replace('\n', " ")))?;
        profile.check().map_err(wrong)?;
        Ok(Profile {
            project: self.project.clone(),
            ..profile
        })
    }
}

impl Profile {
    fn check(&self) -> Outcome<()> {
        let counts = [
            ("max_iterations", self.max_iterations),
            ("tokens_per_second", self.tokens_per_second),
        ];
        if let Some((name, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(format!("`{name}` must be at least 1"));
        }
        let dollars = [
            self.input_price,
            self.cached_input_price,
            self.output_price,
            self.max_budget_usd,
        ];
        if dollars
            .into_iter()
            .flatten()
            .any(|amount| !(0.0..1e9).contains(&amount))
        {
            return Err("a price or budget must be a number of dollars, from 0 up".into());
        }
        if self.input_price.is_some() != self.output_price.is_some() {
            return Err("give both `input_price` and `output_price`, or neither".into());
        }
        Ok(())
    }

    /// A provider's usual variable is read only for its own host.
    pub(super) fn key(&self) -> Outcome<Option<Secret>> {
        let usual = match self.provider {
            Provider::Anthropic => Some("ANTHROPIC_API_KEY"),
            Provider::Openai => Some("OPENAI_API_KEY"),
            Provider::ClaudeCli | Provider::Replay => None,
        };
        self.api_key_env
            .as_deref()
            .or(usual.filter(|_| self.base_url.is_none()))
            .map(Secret::from_env)
            .transpose()
    }

    pub(super) fn usage(&self, tokens: Tokens) -> Usage {
        // Some servers report no tokens, and that does not make the request free.
        let prices = self
            .input_price
            .zip(self.output_price)
            .filter(|_| tokens.input > 0 || tokens.output > 0);
        let cost = prices.map(|(input, output)| {
            let fresh = tokens.input.saturating_sub(tokens.cached) as f64 * input;
            let cached = tokens.cached as f64 * self.cached_input_price.unwrap_or(input);
            (fresh + cached + tokens.output as f64 * output) / 1e6
        });
        Usage {
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            cost_usd: cost,
        }
    }
}

fn number<const N: usize>() -> usize {
    N
}

fn minutes<const N: u64>() -> Duration {
    Duration::from_mins(N)
}

pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    time::parse_duration(&String::deserialize(from)?).map_err(serde::de::Error::custom)
}

fn provider<'de, D: Deserializer<'de>>(from: D) -> Result<Provider, D::Error> {
    String::deserialize(from)?
        .parse()
        .map_err(serde::de::Error::custom)
}

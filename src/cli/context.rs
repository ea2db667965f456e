//! What the global flags amount to: who is acting, on which store and sources.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::args::Global;
use super::output;
use crate::config::{Config, SourceSpec};
use crate::engine::{Engine, view};
use crate::model::{Actor, Code, Refusal, Result, Who, text};
use crate::source::{self, LOCAL, Local, Source, Sources};
use crate::store::{STORE_DIR, Store};
use crate::workflow::PROJECT_FILE;

const NAME_BYTES: usize = 200;

pub struct Context {
    pub flags: Global,
    pub cwd: PathBuf,
    pub who: Who,
    pub local: Local,
}

impl Context {
    pub fn new(mut flags: Global) -> Result<Self> {
        // An empty HOLDPOINT_SOURCE is as good as none.
        if flags.sources == [""]
            && std::env::var_os("HOLDPOINT_SOURCE").is_some_and(|source| source.is_empty())
        {
            flags.sources.clear();
        }
        let cwd = std::env::current_dir()
            .map_err(|error| Refusal::io("find the current folder", &error))?;
        let dir = flags
            .store
            .as_ref()
            .filter(|dir| !dir.is_empty())
            .map_or_else(|| find_store(&cwd), |dir| cwd.join(dir));
        let who = person(flags.name.as_deref())?;
        let local = Local::new(Engine::new(Store::at(dir, flags.read_only))?, who.clone());
        Ok(Self {
            flags,
            cwd,
            who,
            local,
        })
    }

    /// Those named by `--source`, or else the local store and every configured source.
    pub fn sources(&self) -> Result<Sources> {
        self.connect(&self.flags.sources)
    }

    /// The one source that takes a new run, ask or event, or gives the audit.
    pub fn destination(&self) -> Result<Arc<dyn Source>> {
        if !self.flags.sources.is_empty() {
            return Ok(self.sources()?.first().clone());
        }
        let config = Config::load()?;
        let others: Vec<_> = config.sources.keys().collect();
        let name = config.default_source.unwrap_or_else(|| {
            if !others.is_empty() {
                output::note(&format!(
                    "note: using the local store, not {}. Choose with --source, HOLDPOINT_SOURCE, or `default_source` in config.toml.",
                    text::list(&others, "or")
                ));
            }
            LOCAL.into()
        });
        if name != LOCAL && !config.sources.contains_key(&name) {
            let message = format!(
                "`default_source` in config.toml is `{name}`, which is not a source; {}",
                text::suggest(&name, &others)
            );
            return Err(Refusal::new(
                Code::InvalidConfig,
                message,
                "Name one that `holdpoint sources` lists.",
            ));
        }
        Ok(self.connect(&[name])?.first().clone())
    }

    fn connect(&self, named: &[String]) -> Result<Sources> {
        let needs_config = named.is_empty()
            || named
                .iter()
                .any(|flag| !flag.contains('=') && flag != LOCAL);
        let configured = if needs_config {
            Config::load()?.sources
        } else {
            Default::default()
        };
        let known: Vec<_> = std::iter::once(LOCAL.to_owned())
            .chain(configured.keys().cloned())
            .collect();
        let mut sources: Vec<Arc<dyn Source>> = Vec::new();
        for flag in if named.is_empty() { &known } else { named } {
            let taken = |name: &str| sources.iter().any(|source| source.name() == name);
            let source: Arc<dyn Source> = match configured.get(flag) {
                _ if taken(flag) => continue,
                _ if flag == LOCAL => Arc::new(self.local.clone()),
                Some(settings) => {
                    source::connect(&SourceSpec::new(flag, settings.clone())?, &self.who)?
                }
                None if flag.contains('=') => {
                    let mut spec = SourceSpec::parse(flag)?;
                    if taken(&spec.name) || spec.name == LOCAL {
                        spec.name = format!("{}-{}", spec.name, sources.len() + 1);
                    }
                    source::connect(&spec, &self.who)?
                }
                None => {
                    let message = format!(
                        "there is no source called `{flag}`; {}",
                        text::suggest(flag, &known)
                    );
                    return Err(Refusal::new(
                        Code::NotFound,
                        message,
                        "Add one with `holdpoint sources add NAME KIND=URL`.",
                    ));
                }
            };
            sources.push(source);
        }
        Ok(Sources(sources))
    }

    /// Call before any change, to any source.
    pub fn may_write(&self) -> Result<()> {
        if self.flags.read_only {
            Err(Refusal::read_only())
        } else {
            Ok(())
        }
    }
}

/// The nearest folder with a store or a project file; failing that, here.
fn find_store(cwd: &Path) -> PathBuf {
    let project = cwd
        .ancestors()
        .find(|dir| dir.join(STORE_DIR).is_dir() || dir.join(PROJECT_FILE).is_file());
    project.unwrap_or(cwd).join(STORE_DIR)
}

fn person(claimed: Option<&str>) -> Result<Who> {
    let os_user = view::OS_USER.clone();
    let name = claimed
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .unwrap_or(&os_user)
        .to_owned();
    if name.len() > NAME_BYTES || name.contains(text::is_unsafe) {
        let message = "a name must be one short line with no control characters";
        return Err(Refusal::new(
            Code::NotAllowed,
            message,
            "Check --as and HOLDPOINT_USER.",
        ));
    }
    Ok(Who {
        os_user: Some(os_user),
        ..Who::new(name, Actor::Person)
    })
}

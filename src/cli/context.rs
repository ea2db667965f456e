//! What the global flags select: who is acting, and on which store and sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::flags::GlobalFlags;
use super::output;
use crate::config::{Config, SourceSettings, SourceSpec};
use crate::engine::{Engine, view};
use crate::model::{Actor, Code, Refusal, Result, Who, text};
use crate::source::{self, LOCAL, Local, Source, Sources};
use crate::store::{STORE_DIR, Store};
use crate::workflow::PROJECT_FILE;

const NAME_BYTES: usize = 200;

#[derive(Clone)]
pub struct Context {
    pub flags: GlobalFlags,
    pub cwd: PathBuf,
    pub who: Who,
    pub local: Local,
}

impl Context {
    pub fn new(mut flags: GlobalFlags) -> Result<Self> {
        // An empty HOLDPOINT_SOURCE counts as unset.
        let variable = std::env::var_os("HOLDPOINT_SOURCE");
        if flags.sources == [""] && variable.is_some_and(|value| value.is_empty()) {
            flags.sources.clear();
        }
        let cwd = std::env::current_dir()
            .map_err(|error| Refusal::io("find the current folder", &error))?;
        let store_dir = match &flags.store {
            Some(dir) if !dir.is_empty() => cwd.join(dir),
            _ => find_store(&cwd),
        };
        let who = person(flags.name.as_deref())?;
        let engine = Engine::new(Store::at(store_dir, flags.read_only))?;
        let local = Local::new(engine, who.clone());
        Ok(Self {
            flags,
            cwd,
            who,
            local,
        })
    }

    /// Call this before any change, to any source.
    pub fn check_writable(&self) -> Result<()> {
        if self.flags.read_only {
            return Err(Refusal::read_only());
        }
        Ok(())
    }

    /// For a command that works only on the local store. Ignoring `--source` would let someone
    /// revoke a token here, and believe that they had revoked it on the server.
    pub fn check_local_only(&self, command: &str) -> Result<()> {
        if !self.names_other_source() {
            return Ok(());
        }
        let message = format!("`{command}` works only on a local store");
        let hint = "Run it on the server's machine, in its project, without --source.";
        Err(Refusal::new(Code::NotOffered, message, hint))
    }

    /// Whether `--source` names anything but the local store.
    pub fn names_other_source(&self) -> bool {
        self.flags.sources.iter().any(|source| source != LOCAL)
    }

    /// The sources named by `--source`, or else the local store and every configured source.
    pub fn sources(&self) -> Result<Sources> {
        self.connect(&self.flags.sources)
    }

    /// The sources, for a command that reads. They are ticked first, so that what is shown is not
    /// already overdue.
    pub async fn sources_after_tick(&self) -> Result<Sources> {
        let sources = self.sources()?;
        if !self.flags.read_only {
            let ticks = sources.ask_all(|source| source.tick()).await;
            // Only a warning, since a store that cannot be written can still be read.
            for refusal in ticks.failures {
                output::note(&format!("warning: the clock did not tick: {refusal}"));
            }
        } else if self.local.engine.is_at_new_place() {
            output::warn(
                "this store has been moved, copied or restored; without --read-only, its unfinished runs will be held",
            );
        }
        Ok(sources)
    }

    /// The one source that takes a new run, ask or event, or gives the audit.
    pub fn destination(&self) -> Result<Arc<dyn Source>> {
        let sources = if self.flags.sources.is_empty() {
            self.connect(&[default_source()?])?
        } else {
            self.sources()?
        };
        Ok(sources.first().clone())
    }

    /// `named` holds values of `--source`. If it is empty, every known source is connected.
    fn connect(&self, named: &[String]) -> Result<Sources> {
        let is_configured_name = |flag: &String| flag != LOCAL && !is_inline_source(flag);
        let configured = if named.is_empty() || named.iter().any(is_configured_name) {
            Config::load()?.sources
        } else {
            BTreeMap::new()
        };
        let known = source_names(&configured);
        let wanted = if named.is_empty() { &known } else { named };

        let mut sources: Vec<Arc<dyn Source>> = Vec::new();
        for flag in wanted {
            let is_taken = |name: &str| sources.iter().any(|source| source.name() == name);
            if is_taken(flag) {
                continue;
            }
            let source = if flag == LOCAL {
                Arc::new(self.local.clone())
            } else if let Some(settings) = configured.get(flag) {
                let spec = SourceSpec::new(flag, settings.clone())?;
                source::connect(&spec, &self.who)?
            } else if is_inline_source(flag) {
                let mut spec = SourceSpec::parse(flag)?;
                if is_taken(&spec.name) || spec.name == LOCAL {
                    spec.name = format!("{}-{}", spec.name, sources.len() + 1);
                }
                source::connect(&spec, &self.who)?
            } else {
                return Err(no_such_source(flag, &known));
            };
            sources.push(source);
        }
        Ok(Sources(sources))
    }
}

/// Whether a value of `--source` is `KIND=URL…` rather than a name.
pub fn is_inline_source(flag: &str) -> bool {
    flag.contains('=')
}

/// The local store's name, then those of the configured sources.
pub fn source_names(configured: &BTreeMap<String, SourceSettings>) -> Vec<String> {
    let mut names = vec![LOCAL.to_owned()];
    names.extend(configured.keys().cloned());
    names
}

fn no_such_source(name: &str, known: &[String]) -> Refusal {
    let suggestion = text::suggest(name, known);
    let message = format!("there is no source called `{name}`; {suggestion}");
    let hint = "Add one with `holdpoint sources add NAME KIND=URL`.";
    Refusal::new(Code::NotFound, message, hint)
}

/// The name of the source that `config.toml` makes the default, or else of the local store.
fn default_source() -> Result<String> {
    let config = Config::load()?;
    let configured: Vec<_> = config.sources.keys().collect();
    let Some(name) = config.default_source else {
        if !configured.is_empty() {
            let others = text::list(&configured, "or");
            output::note(&format!(
                "note: using the local store, not {others}. \
                 Choose with --source, HOLDPOINT_SOURCE, or `default_source` in config.toml."
            ));
        }
        return Ok(LOCAL.into());
    };
    if name != LOCAL && !config.sources.contains_key(&name) {
        let suggestion = text::suggest(&name, &configured);
        let message = format!(
            "`default_source` in config.toml is `{name}`, which is not a source; {suggestion}"
        );
        let hint = "Name one that `holdpoint sources` lists.";
        return Err(Refusal::new(Code::InvalidConfig, message, hint));
    }
    Ok(name)
}

/// The store of the nearest folder that has a store or a project file, or else of `cwd`.
fn find_store(cwd: &Path) -> PathBuf {
    let is_project = |dir: &&Path| dir.join(STORE_DIR).is_dir() || dir.join(PROJECT_FILE).is_file();
    let project = cwd.ancestors().find(is_project).unwrap_or(cwd);
    project.join(STORE_DIR)
}

/// The person at the keyboard: whoever `--as` says, or else the OS user.
fn person(claimed: Option<&str>) -> Result<Who> {
    let os_user = view::OS_USER.clone();
    let name = match claimed.map(str::trim) {
        None | Some("") => os_user.clone(),
        Some(name) => name.to_owned(),
    };
    if name.len() > NAME_BYTES || name.contains(text::is_unsafe) {
        let message = "a name must be one short line with no control characters";
        let hint = "Check --as and HOLDPOINT_USER.";
        return Err(Refusal::new(Code::NotAllowed, message, hint));
    }
    Ok(Who {
        os_user: Some(os_user),
        ..Who::new(name, Actor::Person)
    })
}

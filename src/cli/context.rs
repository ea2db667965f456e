//! What the global flags select: who is acting, and on which store and sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::flags::GlobalFlags;
use super::output;
use crate::config::{self, Config, SourceKind, SourceSettings, SourceSpec};
use crate::engine::{Engine, view};
use crate::model::{Actor, Code, Refusal, Result, Who, checked_name, text};
use crate::source::{self, ASSISTANTS, LOCAL, Local, Source, Sources};
use crate::store::{STORE_DIR, Store, is_same_file};
use crate::workflow::PROJECT_FILE;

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
        flags.store = flags.store.filter(|dir| !dir.is_empty());
        let store_dir = match &flags.store {
            Some(dir) => cwd.join(dir),
            None => find_store(&cwd),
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

    /// The same, as this person's assistant sees it.
    pub fn for_assistant(&self, name: &str) -> Self {
        let mut context = self.clone();
        context.who.actor = Actor::Assistant;
        context.who.assistant = Some(name.into());
        context.local = context.local.for_caller(context.who.clone());
        context
    }

    pub fn names_store(&self) -> bool {
        self.flags.store.is_some()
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

    /// The sources named by `--source`, or else the local store, every configured source, and the
    /// user's store of permission requests if there is one.
    pub fn sources(&self) -> Result<Sources> {
        self.sources_with_requests(Store::exists)
    }

    /// The same, for the console, which may be open before the first request makes that store.
    pub fn sources_to_watch(&self) -> Result<Sources> {
        self.sources_with_requests(|_| true)
    }

    fn sources_with_requests(&self, is_wanted: fn(&Store) -> bool) -> Result<Sources> {
        let mut sources = self.connect(&self.flags.sources)?;
        if self.flags.sources.is_empty()
            && let Ok(requests) = self.user_store()
            && is_wanted(&requests.engine.store)
            && !is_same_file(requests.engine.store.dir(), self.local.engine.store.dir())
        {
            let is_taken = sources.0.iter().any(|source| source.name() == ASSISTANTS);
            let name = if is_taken { "assistants-2" } else { ASSISTANTS };
            sources.0.push(Arc::new(requests.named(name)));
        }
        Ok(sources)
    }

    /// The store that hooks use when they are given none.
    pub fn user_store(&self) -> Result<Local> {
        let Some(state) = config::state_dir() else {
            let message = "there is no home folder to keep permission requests in";
            return Err(Refusal::new(
                Code::InvalidConfig,
                message,
                "Set HOME, or give --store.",
            ));
        };
        let store = Store::at(state.join(ASSISTANTS).join(STORE_DIR), self.flags.read_only);
        Ok(Local::new(Engine::new(store)?, self.who.clone()).named(ASSISTANTS))
    }

    /// Where permission requests and their rules go.
    pub fn home_of_requests(&self) -> Result<Arc<dyn Source>> {
        let local = match self.source_for_assistants()? {
            None if !self.names_store() => self.user_store()?,
            None | Some(LOCAL) => self.local.clone(),
            Some(_) => return Ok(self.sources()?.first().clone()),
        };
        Ok(Arc::new(local.frugal()))
    }

    /// Checks `--source`, and returns its one value if it has any. It must be a store or a holdpoint
    /// server: any other engine would take an assistant for the person it works for, and let it approve.
    pub fn source_for_assistants(&self) -> Result<Option<&str>> {
        let hint = "Leave --source out, or name one holdpoint server.";
        let flag = match self.flags.sources.as_slice() {
            [] => return Ok(None),
            [one] => one,
            _ => {
                let message = "an assistant is served by one source";
                return Err(Refusal::new(Code::InvalidConfig, message, hint));
            }
        };
        if let Some(spec) = self.spec_of(flag)?
            && spec.kind != SourceKind::Holdpoint
        {
            let message = format!("{} cannot tell an assistant from a person", spec.kind);
            return Err(Refusal::new(Code::NotAllowed, message, hint));
        }
        Ok(Some(flag))
    }

    /// `None` for a store, and for an unknown name, which connecting will refuse.
    pub fn spec_of(&self, flag: &str) -> Result<Option<SourceSpec>> {
        if flag == LOCAL {
            return Ok(None);
        }
        if is_inline_source(flag) {
            return SourceSpec::parse(flag).map(Some);
        }
        let settings = Config::load()?.sources.remove(flag);
        settings
            .map(|settings| SourceSpec::new(flag, settings))
            .transpose()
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

    /// The settings of that source. `None` for a store, or if `--source` names several.
    pub fn spec_of_destination(&self) -> Result<Option<SourceSpec>> {
        match self.flags.sources.as_slice() {
            [] => self.spec_of(Config::load()?.default_source.as_deref().unwrap_or(LOCAL)),
            [one] => self.spec_of(one),
            _ => Ok(None),
        }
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
                source::connect(&spec, &self.who, &self.local.engine)?
            } else if flag == ASSISTANTS {
                Arc::new(self.user_store()?)
            } else if is_inline_source(flag) {
                let mut spec = SourceSpec::parse(flag)?;
                if is_taken(&spec.name) || spec.name == LOCAL {
                    spec.name = format!("{}-{}", spec.name, sources.len() + 1);
                }
                source::connect(&spec, &self.who, &self.local.engine)?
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
    checked_name(&name, "Check --as and HOLDPOINT_USER.")?;
    Ok(Who {
        os_user: Some(os_user),
        ..Who::new(name, Actor::Person)
    })
}

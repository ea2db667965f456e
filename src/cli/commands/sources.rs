//! `holdpoint sources`: list and check them, add one, remove one.

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use toml_edit::{DocumentMut, Item, Table};

use crate::cli::context::{Context, is_inline_source, source_names};
use crate::cli::exit::Exit;
use crate::cli::{layout, output};
use crate::config::{self, Config, SourceSettings, SourceSpec};
use crate::files::in_home;
use crate::model::{Code, Refusal, Result, text};
use crate::source::{self, ASSISTANTS, LOCAL, Source};

/// Options that name a file or a folder. They are saved as absolute paths, since the config is read from any
/// folder.
const PATH_OPTIONS: [&str; 6] = [
    "workspace",
    "store",
    "token_file",
    "client_cert",
    "client_key",
    "server_ca",
];
const NAME_BYTES: usize = 40;

#[derive(clap::Subcommand)]
pub enum Command {
    /// The same as `sources` alone
    #[command(visible_alias = "check")]
    List,
    /// Save a source in your config.toml, and check it
    Add {
        #[arg(id = "source_name", value_name = "NAME")]
        name: String,
        /// KIND is holdpoint, airflow, github, langgraph, swarmkit, temporal or wf
        #[arg(value_name = "KIND=URL[,token_env=VAR][,key=value]")]
        settings: String,
    },
    /// Take a source out of your config.toml
    Remove {
        #[arg(id = "source_name", value_name = "NAME")]
        name: String,
    },
}

/// What checking one source found.
#[derive(Default, Serialize)]
struct SourceStatus {
    name: String,
    kind: Option<String>,
    url: Option<String>,
    ok: bool,
    version: Option<String>,
    user: Option<String>,
    warning: Option<String>,
    error: Option<Refusal>,
}

impl SourceStatus {
    fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

pub async fn run(context: &Context, command: Option<Command>) -> Result<Exit> {
    match command {
        None | Some(Command::List) => list(context).await,
        Some(Command::Add { name, settings }) => add(context, &name, &settings).await,
        Some(Command::Remove { name }) => remove(context, &name),
    }
}

async fn list(context: &Context) -> Result<Exit> {
    let config = Config::load()?;
    let wanted = if context.flags.sources.is_empty() {
        let mut names = source_names(&config.sources);
        let has_requests = context
            .user_store()
            .is_ok_and(|local| local.engine.store.exists());
        if has_requests && !config.sources.contains_key(ASSISTANTS) {
            names.push(ASSISTANTS.into());
        }
        names
    } else {
        context.flags.sources.clone()
    };
    let checks = wanted
        .iter()
        .map(|flag| check_named(context, &config, flag));
    let results = join_all(checks).await;
    let statuses = results.into_iter().collect::<Result<Vec<_>>>()?;
    if context.flags.json {
        output::json(&statuses);
    } else {
        print(&statuses);
    }
    Ok(Exit::failed_if(statuses.iter().any(|status| !status.ok)))
}

async fn add(context: &Context, name: &str, flag: &str) -> Result<Exit> {
    context.check_writable()?;
    check_name(name)?;
    let mut settings = SourceSpec::parse_settings(flag)?;
    settings.remove("name");
    for option in PATH_OPTIONS {
        if let Some(path) = settings.get_mut(option) {
            *path = context.cwd.join(in_home(path)).display().to_string();
        }
    }
    let spec = SourceSpec::new(name, settings.clone())?;
    // Connecting does no IO. It refuses options that this kind of source does not take.
    source::connect(&spec, &context.who, &context.local.engine)?;
    config::edit(|document| insert_source(document, name, settings))?;

    // The source stays saved even if it is down: it may come back, or its token may be set later.
    let status = check_spec(context, &spec).await;
    if context.flags.json {
        output::json(&status);
    } else {
        output::line(&format!("Added {name}."));
        print(&[status]);
    }
    Ok(Exit::Done)
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    let is_well_formed = (1..=NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed);
    if is_well_formed && !name.eq_ignore_ascii_case(LOCAL) {
        return Ok(());
    }
    let message = "that cannot be a source's name";
    let hint = format!(
        "Use up to {NAME_BYTES} letters, digits, `-`, `_` and `.`; `{LOCAL}` is the store's."
    );
    Err(Refusal::new(Code::InvalidConfig, message, hint))
}

fn insert_source(document: &mut DocumentMut, name: &str, settings: SourceSettings) -> Result<()> {
    // Implicit, so that the file gets `[sources.NAME]` with no empty `[sources]` above it.
    let mut empty = Table::new();
    empty.set_implicit(true);
    let sources = document.entry("sources").or_insert(Item::Table(empty));
    let sources = match sources.as_table_like_mut() {
        Some(sources) if !sources.contains_key(name) => sources,
        _ => {
            let message = format!("there is already a source called `{name}`");
            let hint = format!(
                "Choose another name, or change it in config.toml. `holdpoint sources remove {name}` deletes all of its settings."
            );
            return Err(Refusal::new(Code::InvalidConfig, message, hint));
        }
    };
    let mut settings: Vec<_> = settings.into_iter().collect();
    settings.sort_by_key(|(key, _)| match key.as_str() {
        "kind" => 0,
        "url" => 1,
        _ => 2,
    });
    sources.insert(name, Item::Table(settings.into_iter().collect()));
    Ok(())
}

fn remove(context: &Context, name: &str) -> Result<Exit> {
    context.check_writable()?;
    let known: Vec<_> = Config::load()?.sources.into_keys().collect();
    config::edit(|document| remove_source(document, name, &known))?;
    if context.flags.json {
        output::json(&json!({"removed": name}));
    } else {
        output::line(&format!("Removed {name}."));
    }
    Ok(Exit::Done)
}

fn remove_source(document: &mut DocumentMut, name: &str, known: &[String]) -> Result<()> {
    let sources = document
        .get_mut("sources")
        .and_then(Item::as_table_like_mut);
    let Some(removed) = sources.and_then(|sources| sources.remove(name)) else {
        return Err(not_configured(name, known));
    };
    if document.get("default_source").and_then(Item::as_str) == Some(name) {
        document.remove("default_source");
        output::note(&format!(
            "{name} was the default source, so there is none now."
        ));
    }
    // A comment above the table may be about the whole file, so it is kept, at the end.
    if let Some(comment) = comment_above(&removed) {
        let trailing = document.trailing().as_str().unwrap_or_default();
        document.set_trailing(format!("{trailing}{comment}"));
    }
    Ok(())
}

fn comment_above(table: &Item) -> Option<&str> {
    let above = table.as_table()?.decor().prefix()?.as_str()?;
    above.contains('#').then_some(above)
}

fn not_configured(name: &str, known: &[String]) -> Refusal {
    let suggestion = text::suggest(name, known);
    let message = format!("no source called `{name}` is configured; {suggestion}");
    let hint = "List them with `holdpoint sources`.";
    Refusal::new(Code::NotFound, message, hint)
}

/// Checks the source that a value of `--source` stands for.
async fn check_named(context: &Context, config: &Config, flag: &str) -> Result<SourceStatus> {
    let mut status = SourceStatus::named(flag);
    if flag == LOCAL {
        status.kind = Some(LOCAL.into());
        check_source(&context.local, &mut status).await;
    } else if let Some(settings) = config.sources.get(flag) {
        match SourceSpec::new(flag, settings.clone()) {
            Ok(spec) => status = check_spec(context, &spec).await,
            // A source that is configured wrongly is listed with the rest.
            Err(refusal) => status.error = Some(refusal),
        }
    } else if flag == ASSISTANTS {
        status.kind = Some(LOCAL.into());
        check_source(&context.user_store()?, &mut status).await;
    } else if is_inline_source(flag) {
        status = check_spec(context, &SourceSpec::parse(flag)?).await;
    } else {
        return Err(not_configured(flag, &source_names(&config.sources)));
    }
    Ok(status)
}

async fn check_spec(context: &Context, spec: &SourceSpec) -> SourceStatus {
    let mut status = SourceStatus::named(&spec.name);
    status.kind = Some(spec.kind.to_string());
    status.url = Some(spec.url.to_string());
    match source::connect(spec, &context.who, &context.local.engine) {
        Ok(source) => check_source(source.as_ref(), &mut status).await,
        Err(refusal) => status.error = Some(refusal),
    }
    status
}

async fn check_source(source: &dyn Source, status: &mut SourceStatus) {
    match source.about().await {
        Ok(about) => {
            status.ok = true;
            status.version = about.version;
            status.user = about.user;
            let warnings: Vec<_> = about.warning.into_iter().chain(about.problems).collect();
            status.warning = (!warnings.is_empty()).then(|| warnings.join("; "));
        }
        Err(refusal) => status.error = Some(refusal),
    }
}

fn print(statuses: &[SourceStatus]) {
    let headings = ["NAME", "KIND", "STATE", "VERSION", "YOU", "URL"];
    layout::table(headings, statuses.iter().map(table_row));
    for status in statuses {
        if let Some(warning) = &status.warning {
            output::note(&format!("warning: {}: {warning}", status.name));
        }
        if let Some(error) = &status.error {
            output::error(error);
        }
    }
}

fn table_row(status: &SourceStatus) -> [String; 6] {
    let state = match &status.error {
        Some(error) => error.code.word().to_lowercase().replace('_', " "),
        None => "ok".into(),
    };
    [
        status.name.clone(),
        status.kind.clone().unwrap_or_default(),
        state,
        status.version.clone().unwrap_or_default(),
        status.user.clone().unwrap_or_default(),
        status.url.clone().unwrap_or_default(),
    ]
}

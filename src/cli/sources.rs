//! `holdpoint sources`: list and check them, add one, remove one.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use toml_edit::{Item, Table};

use super::{Context, Exit, output};
use crate::config::{self, Config, SourceSpec};
use crate::model::{Code, Refusal, Result, text};
use crate::source::{self, LOCAL, Source};

/// Options that name a folder. They are saved whole, since the config serves every folder.
const FOLDERS: [&str; 2] = ["workspace", "store"];
const NAME_BYTES: usize = 40;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the sources and check each: reachable, version, who you are there
    Sources {
        #[command(subcommand)]
        change: Option<Change>,
    },
}

#[derive(clap::Subcommand)]
pub enum Change {
    /// The same as `sources` alone
    #[command(visible_alias = "check")]
    List,
    /// Save a source in your config.toml, and check it
    Add {
        #[arg(id = "source_name", value_name = "NAME")]
        name: String,
        /// KIND is holdpoint, swarmkit, langgraph, temporal or wf
        #[arg(value_name = "KIND=URL[,token_env=VAR][,key=value]")]
        settings: String,
    },
    /// Take a source out of your config.toml
    Remove {
        #[arg(id = "source_name", value_name = "NAME")]
        name: String,
    },
}

#[derive(Default, Serialize)]
struct Checked {
    name: String,
    kind: Option<String>,
    url: Option<String>,
    ok: bool,
    version: Option<String>,
    user: Option<String>,
    warning: Option<String>,
    error: Option<Refusal>,
}

pub async fn run(context: &Context, Command::Sources { change }: Command) -> Result<Exit> {
    match change {
        None | Some(Change::List) => list(context).await,
        Some(Change::Add { name, settings }) => add(context, &name, &settings).await,
        Some(Change::Remove { name }) => remove(context, &name),
    }
}

async fn list(context: &Context) -> Result<Exit> {
    let configured = Config::load()?.sources;
    let known: Vec<_> = std::iter::once(LOCAL.to_owned())
        .chain(configured.keys().cloned())
        .collect();
    let wanted = if context.flags.sources.is_empty() {
        &known
    } else {
        &context.flags.sources
    };
    let checks = wanted.iter().map(async |name| {
        Ok(match configured.get(name) {
            _ if name == LOCAL => {
                check(
                    &context.local,
                    Checked {
                        kind: Some(LOCAL.into()),
                        ..named(LOCAL)
                    },
                )
                .await
            }
            // One that is set up wrongly is listed with the rest.
            Some(settings) => match SourceSpec::new(name, settings.clone()) {
                Ok(spec) => check_spec(context, &spec).await,
                Err(refusal) => Checked {
                    error: Some(refusal),
                    ..named(name)
                },
            },
            None if name.contains('=') => check_spec(context, &SourceSpec::parse(name)?).await,
            None => return Err(unknown(name, &known)),
        })
    });
    let checked = join_all(checks)
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    if context.flags.json {
        output::json(&checked);
    } else {
        show(&checked);
    }
    Ok(if checked.iter().all(|source| source.ok) {
        Exit::Done
    } else {
        Exit::Failed
    })
}

async fn add(context: &Context, name: &str, flag: &str) -> Result<Exit> {
    context.may_write()?;
    let plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    if name.is_empty()
        || name.len() > NAME_BYTES
        || !name.chars().all(plain)
        || name.eq_ignore_ascii_case(LOCAL)
    {
        let hint = format!(
            "Use up to {NAME_BYTES} letters, digits, `-`, `_` and `.`; `{LOCAL}` is the store's."
        );
        return Err(Refusal::new(
            Code::InvalidConfig,
            "that cannot be a source's name",
            hint,
        ));
    }
    let mut settings = SourceSpec::parse_settings(flag)?;
    settings.remove("name");
    let given = SourceSpec::new(name, settings.clone())?;
    for (option, folder) in FOLDERS
        .into_iter()
        .filter_map(|option| Some((option, given.folder(option)?)))
    {
        settings.insert(
            option.into(),
            context.cwd.join(folder).display().to_string(),
        );
    }
    let spec = SourceSpec::new(name, settings.clone())?;
    source::connect(&spec, &context.who)?;
    config::edit(|document| insert(document.as_table_mut(), name, settings))?;

    // It stays saved if it is down: that may pass, or its token may be set later.
    let checked = check_spec(context, &spec).await;
    if context.flags.json {
        output::json(&checked);
    } else {
        output::line(&format!("Added {name}."));
        show(&[checked]);
    }
    Ok(Exit::Done)
}

fn insert(document: &mut Table, name: &str, settings: BTreeMap<String, String>) -> Result<()> {
    let mut headless = Table::new();
    headless.set_implicit(true);
    let sources = document
        .entry("sources")
        .or_insert(Item::Table(headless))
        .as_table_like_mut();
    let Some(sources) = sources.filter(|sources| !sources.contains_key(name)) else {
        let hint = format!("Choose another name, or first run `holdpoint sources remove {name}`.");
        return Err(Refusal::new(
            Code::InvalidConfig,
            format!("there is already a source called `{name}`"),
            hint,
        ));
    };
    let mut settings: Vec<_> = settings.into_iter().collect();
    settings.sort_by_key(|(key, _)| (key != "kind", key != "url"));
    sources.insert(name, Item::Table(settings.into_iter().collect()));
    Ok(())
}

fn remove(context: &Context, name: &str) -> Result<Exit> {
    context.may_write()?;
    let known: Vec<_> = Config::load()?.sources.into_keys().collect();
    config::edit(|document| {
        let sources = document
            .get_mut("sources")
            .and_then(Item::as_table_like_mut);
        let removed = sources
            .and_then(|sources| sources.remove(name))
            .ok_or_else(|| unknown(name, &known))?;
        if document.get("default_source").and_then(Item::as_str) == Some(name) {
            document.remove("default_source");
            output::note(&format!(
                "{name} was the default source, so there is none now."
            ));
        }
        // What stands above its heading may be about the whole file.
        let above = removed
            .as_table()
            .and_then(|table| table.decor().prefix()?.as_str())
            .unwrap_or_default();
        if above.contains('#') {
            document.set_trailing(format!(
                "{}{above}",
                document.trailing().as_str().unwrap_or_default()
            ));
        }
        Ok(())
    })?;
    if context.flags.json {
        output::json(&json!({"removed": name}));
    } else {
        output::line(&format!("Removed {name}."));
    }
    Ok(Exit::Done)
}

fn unknown(name: &str, known: &[String]) -> Refusal {
    let message = format!(
        "no source called `{name}` is configured; {}",
        text::suggest(name, known)
    );
    Refusal::new(
        Code::NotFound,
        message,
        "List them with `holdpoint sources`.",
    )
}

fn named(name: &str) -> Checked {
    Checked {
        name: name.into(),
        ..Checked::default()
    }
}

async fn check_spec(context: &Context, spec: &SourceSpec) -> Checked {
    let row = Checked {
        kind: Some(spec.kind.to_string()),
        url: Some(spec.url.to_string()),
        ..named(&spec.name)
    };
    match source::connect(spec, &context.who) {
        Ok(source) => check(source.as_ref(), row).await,
        Err(refusal) => Checked {
            error: Some(refusal),
            ..row
        },
    }
}

async fn check(source: &dyn Source, row: Checked) -> Checked {
    match source.about().await {
        Ok(about) => Checked {
            ok: true,
            version: about.version,
            user: about.user,
            warning: about.warning,
            ..row
        },
        Err(refusal) => Checked {
            error: Some(refusal),
            ..row
        },
    }
}

fn show(checked: &[Checked]) {
    let rows = checked.iter().map(|source| {
        let state = source.error.as_ref().map_or("ok".into(), |error| {
            error.code.word().to_lowercase().replace('_', " ")
        });
        let [kind, version, user, url] = [&source.kind, &source.version, &source.user, &source.url]
            .map(|cell| cell.clone().unwrap_or_default());
        [source.name.clone(), kind, state, version, user, url]
    });
    output::table(["NAME", "KIND", "STATE", "VERSION", "YOU", "URL"], rows);
    for source in checked {
        source
            .warning
            .iter()
            .for_each(|warning| output::note(&format!("warning: {}: {warning}", source.name)));
        source.error.iter().for_each(output::complain);
    }
}

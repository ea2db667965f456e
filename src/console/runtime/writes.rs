//! The effects that change something: decisions, saved files and settings.

use std::io::Write;

use super::reads::{read_all, slowly};
use crate::config;
use crate::console::event::{Deed, Effect, Event, Export};
use crate::console::theme::Theme;
use crate::model::{Action, Code, Refusal, Result, Run};
use crate::source::{Source, Sources};

pub async fn perform(sources: &Sources, effect: Effect) -> Option<Event> {
    Some(match effect {
        Effect::Act(dialog, deeds) => {
            let mut results = Vec::new();
            for (source, deed) in deeds {
                results.push(act(sources.0[source].as_ref(), deed).await);
            }
            Event::Acted(dialog, results)
        }
        Effect::Save(path, export) => Event::Said(save(sources, path, export).await),
        Effect::LoadTheme(name) => slowly(move || Theme::load(&name))
            .await
            .map_or_else(|refusal| Event::Said(Err(refusal)), Event::Theme),
        Effect::SaveFilter(name, filter) => {
            Event::Said(slowly(move || save_filter(&name, filter)).await)
        }
        Effect::Read(_) | Effect::Notify(_) | Effect::Terminal(_) => return None,
    })
}

async fn act(source: &dyn Source, deed: Deed) -> Result<Run> {
    match deed {
        Deed::One(action) => source.act(action).await,
        Deed::Unread(action) => {
            if let Action::Answer(vote) = &action {
                let gate = source.gate(&vote.gate).await?;
                gate.check_current(vote.seen.as_deref())?;
                if gate.takes_value() {
                    return Err(Refusal::new(
                        Code::InvalidAnswer,
                        "it takes a value, so answer it by itself",
                        "Open it and answer there.",
                    ));
                }
            }
            source.act(action).await
        }
        Deed::Both(first, second) => {
            let new_run_first = matches!(first, Action::Rerun { .. });
            let done = if new_run_first { "re-run" } else { "rejection" };
            let first = source.act(first).await?;
            // Not a plain refusal, since confirming again would repeat the first half.
            let half = |refusal: Refusal| {
                Refusal::new(
                    Code::Unconfirmed,
                    format!("the {done} was recorded, but what should follow was not: {refusal}"),
                    refusal.hint.clone(),
                )
            };
            source
                .act(second)
                .await
                .map(|second| if new_run_first { first } else { second })
                .map_err(half)
        }
    }
}

/// Never over a file that is there already.
async fn save(sources: &Sources, path: String, export: Export) -> Result<String> {
    let content = match export {
        Export::Text(text) => crate::source::Content::Bytes(text.into_bytes()),
        Export::Artifact(source, reference) => sources.0[source].artifact(&reference).await?,
    };
    slowly(move || {
        let bytes = read_all(content)?;
        let cannot = |error| Refusal::io(format_args!("save {path}"), &error);
        let home = path
            .strip_prefix("~/")
            .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let full =
            std::path::absolute(home.unwrap_or_else(|| path.clone().into())).map_err(cannot)?;
        std::fs::File::create_new(&full)
            .and_then(|mut file| file.write_all(&bytes))
            .map_err(cannot)?;
        Ok(format!("Saved {}.", full.display()))
    })
    .await
}

fn save_filter(name: &str, filter: String) -> Result<String> {
    config::edit(|document| {
        document.entry("filters").or_insert_with(toml_edit::table)[name] = toml_edit::value(filter);
        Ok(())
    })?;
    Ok(format!("Saved the filter \"{name}\" in config.toml."))
}

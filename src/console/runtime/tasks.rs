//! Carries out what a person asked for: sends their decisions, saves files and loads themes.

use std::io::{self, Write};
use std::path::PathBuf;

use super::artifacts::read_all;
use super::blocking::run_blocking;
use crate::config;
use crate::console::actions::{ProjectRequest, Request};
use crate::console::effect::{Export, Submission, Task};
use crate::console::event::{Event, ProjectChanged};
use crate::console::item::{Item, SourceIndex};
use crate::console::theme::Theme;
use crate::files;
use crate::model::{Action, Code, Refusal, Result, Run, Vote};
use crate::source::{Content, Source, Sources};

/// Returns the event that reports how it went.
pub async fn perform(sources: &Sources, task: Task) -> Event {
    match task {
        Task::Submit(dialog, submissions) => {
            let mut results = Vec::new();
            for Submission { source, request } in submissions {
                results.push(send_request(sources.0[source].as_ref(), request).await);
            }
            Event::ActionResults(dialog, results)
        }
        Task::ChangeProject(dialog, source, request) => {
            Event::ProjectResult(dialog, change_project(sources, source, request).await)
        }
        Task::SaveFile { path, export } => Event::Message(save_file(sources, path, export).await),
        Task::LoadTheme(name) => match run_blocking(move || Theme::load(&name)).await {
            Ok(theme) => Event::ThemeLoaded(theme),
            Err(refusal) => Event::Message(Err(refusal)),
        },
        Task::SaveFilter { name, filter } => {
            Event::Message(run_blocking(move || save_filter(&name, filter)).await)
        }
    }
}

async fn change_project(
    sources: &Sources,
    index: SourceIndex,
    request: ProjectRequest,
) -> Result<ProjectChanged> {
    let source = &sources.0[index];
    let mut started = None;
    let message = match request {
        ProjectRequest::Start(start) => {
            let run = source.start(start).await?;
            let message = format!("Started run {} of {}.", run.run_id, run.workflow);
            started = Some(Item::run(index, run));
            message
        }
        ProjectRequest::Switch(switch) => {
            source.switch_workflow(switch.clone()).await?;
            switch.describe_outcome()
        }
        ProjectRequest::RemoveRule(id) => {
            let rule = source.remove_rule(&id).await?;
            format!("Removed the rule to {}.", rule.terms.describe())
        }
        ProjectRequest::SaveProfile(edit) => {
            source.save_profile(edit.clone()).await?;
            format!("Saved the profile {} in holdpoint.toml.", edit.name)
        }
    };
    Ok(ProjectChanged { message, started })
}

/// Returns the run as it then stands or, after a re-run, the new attempt.
async fn send_request(source: &dyn Source, request: Request) -> Result<Run> {
    match request {
        Request::Single(action) => source.act(action).await,
        Request::BulkApproval(vote) => {
            check_fit_for_bulk(source, &vote).await?;
            source.act(Action::Answer(vote)).await
        }
        Request::ApproveThenAddRule { approve, rule } => {
            let run = source.act(approve).await?;
            let added = source.add_rule(*rule).await;
            added.map_err(|refusal| half_done("approval", refusal))?;
            Ok(run)
        }
        Request::RejectThenRerun { reject, rerun } => {
            source.act(reject).await?;
            let new_attempt = source.act(rerun).await;
            new_attempt.map_err(|refusal| half_done("rejection", refusal))
        }
        Request::RerunThenCancel { rerun, cancel } => {
            let new_attempt = source.act(rerun).await?;
            match source.act(cancel).await {
                Ok(_) => Ok(new_attempt),
                // It has ended anyway, as it does when the new attempt supersedes it.
                Err(refusal) if refusal.code == Code::NotOffered && new_attempt.group.is_some() => {
                    Ok(new_attempt)
                }
                Err(refusal) => Err(half_done("re-run", refusal)),
            }
        }
    }
}

/// A row of the inbox does not say whether its gate asks for a value, so the gate is read.
async fn check_fit_for_bulk(source: &dyn Source, vote: &Vote) -> Result<()> {
    let gate = source.gate(&vote.gate).await?;
    gate.check_current(vote.seen.as_deref())?;
    if gate.takes_value() {
        return Err(Refusal::new(
            Code::InvalidAnswer,
            "it takes a value, so answer it by itself",
            "Open it and answer there.",
        ));
    }
    if gate.project.is_some() && gate.title.ends_with('…') {
        let message = "the list shows only its beginning, so approve it by itself";
        return Err(Refusal::new(
            Code::InvalidAnswer,
            message,
            "Open it and read the rest.",
        ));
    }
    Ok(())
}

/// The code is `Unconfirmed` so that the dialog cannot be confirmed again, which would repeat the
/// half that was applied.
fn half_done(first_half: &str, refusal: Refusal) -> Refusal {
    let message =
        format!("the {first_half} was recorded, but what should follow was not: {refusal}");
    Refusal::new(Code::Unconfirmed, message, refusal.hint)
}

/// Returns the message to show.
async fn save_file(sources: &Sources, path: String, export: Export) -> Result<String> {
    let content = match export {
        Export::Text(text) => Content::Bytes(text.into_bytes()),
        Export::Artifact { source, reference } => sources.0[source].artifact(&reference).await?,
    };
    run_blocking(move || match write_new_file(&path, &read_all(content)?) {
        Ok(full_path) => Ok(format!("Saved {}.", full_path.display())),
        Err(error) => Err(Refusal::io(format_args!("save {path}"), &error)),
    })
    .await
}

/// Never overwrites a file. Returns the absolute path.
fn write_new_file(path: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let path = std::path::absolute(files::in_home(path))?;
    std::fs::File::create_new(&path)?.write_all(bytes)?;
    Ok(path)
}

/// Returns the message to show.
fn save_filter(name: &str, filter: String) -> Result<String> {
    config::edit(|document| {
        let filters = document.entry("filters").or_insert_with(toml_edit::table);
        filters[name] = toml_edit::value(filter);
        Ok(())
    })?;
    Ok(format!("Saved the filter \"{name}\" in config.toml."))
}

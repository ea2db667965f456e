//! The histories and books that each release has recorded. A run that fails here would be stranded by an upgrade.

use std::path::{Path, PathBuf};

use temporalio_client::WorkflowHistory;
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

use super::{GroupWorkflow, RunWorkflow, StartWorkflow};
use crate::config::SourceSpec;
use crate::engine::Engine;
use crate::model::{Action, Actor, RunId, RunStatus, Vote, Who};
use crate::outside::temporal::grpc;
use crate::store::Store;
use crate::worker::book::Book;
use crate::worker::messages::{Apply, At, Request, Work};
use crate::worker::{Site, requests};

fn releases() -> impl Iterator<Item = PathBuf> {
    entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/workers"))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

async fn replay(history: &str) -> Result<(), String> {
    let options = WorkflowReplayerOptions::new()
        .register_workflow::<RunWorkflow>()
        .and_then(|options| options.register_workflow::<GroupWorkflow>())
        .and_then(|options| options.register_workflow::<StartWorkflow>());
    let replayer = WorkflowReplayer::new(options.unwrap().build()).unwrap();
    let history = WorkflowHistory::from(grpc::history(serde_json::from_str(history).unwrap()));
    replayer
        .replay_workflow(history)
        .await
        .map(drop)
        .map_err(|error| format!("{error:?}"))
}

#[tokio::test]
async fn recorded_histories_replay() {
    let mut refused_when_altered = 0;
    for file in releases().flat_map(|release| entries(&release.join("histories"))) {
        let history = std::fs::read_to_string(&file).unwrap();
        assert_eq!(replay(&history).await, Ok(()), "{}", file.display());
        // This shows that the replay compares at all.
        let altered = history.replace(
            r#""activityType":{"name":"step"}"#,
            r#""activityType":{"name":"other"}"#,
        );
        refused_when_altered += usize::from(altered != history && replay(&altered).await.is_err());
    }
    assert!(refused_when_altered >= 5, "{refused_when_altered}");
}

#[tokio::test]
async fn a_recorded_book_at_an_approval_can_be_approved() {
    for release in releases() {
        let project = tempfile::tempdir().unwrap();
        let copied = std::process::Command::new("cp")
            .arg("-r")
            .arg(release.join("shared"))
            .arg(project.path())
            .status();
        assert!(copied.unwrap().success());
        let shared = project.path().join("shared");
        let spec = SourceSpec::parse(&format!(
            "temporal=grpc://unused,shared={}",
            shared.display()
        ))
        .unwrap();
        let who = Who::new("bob", Actor::Person);
        let site = Site::new(
            &spec,
            &who,
            &Engine::new(Store::at(project.path().join(".holdpoint"), false)).unwrap(),
        )
        .unwrap();
        let mut results = Vec::new();
        for file in Vec::from_iter(entries(&shared).flat_map(|run| entries(&run))) {
            let name = |path: &Path| path.file_name().unwrap().to_string_lossy().into_owned();
            if name(&file).starts_with("after-")
                || !std::fs::read(&file).is_ok_and(|bytes| bytes.starts_with(br#"{"format":"#))
            {
                continue;
            }
            let at = At {
                folder: RunId(name(file.parent().unwrap())),
                book: name(&file),
            };
            let book: Book = site
                .shared
                .folder(&at.folder)
                .get_json(&at.book)
                .await
                .unwrap();
            let Some(gate) = book
                .run
                .gate
                .filter(|_| ["review", "last"].contains(&&*book.run.step))
            else {
                continue;
            };
            let action = Action::Answer(Vote {
                gate,
                ..Vote::default()
            });
            let request = Request::Act {
                who: who.clone(),
                action,
                stored: None,
            };
            let applied = requests::apply(
                &site,
                Apply {
                    at,
                    request,
                    now: book.run.updated_at,
                    is_awaited: true,
                },
            )
            .await
            .unwrap();
            assert_eq!(applied.reply.refusal, None);
            let head = applied.head.unwrap();
            results.push((head.work == Work::Step, head.summary.run.status));
        }
        assert!(
            results.contains(&(true, RunStatus::Running))
                && results.contains(&(false, RunStatus::Completed)),
            "{results:?}"
        );
    }
}

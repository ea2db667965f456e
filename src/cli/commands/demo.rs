//! `holdpoint demo`: the workflows under `examples/`, run by the real engine in a temporary folder.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::console::{explain_no_terminal, has_terminal};
use super::{demo_requests, demo_server};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::config::{Config, Notify};
use crate::console::{self, Options};
use crate::engine::Engine;
use crate::model::{Action, Actor, Refusal, Result, Run, RunStatus, Start, Vote, Who};
use crate::source::{Local, NativeSource, RunQuery, Source, Sources};
use crate::store::{STORE_DIR, Store};

/// Each file's path under `examples/`, with its text.
macro_rules! examples {
    ($($path:literal),+) => {
        &[$(($path, include_str!(concat!("../../../examples/", $path)))),+]
    };
}

const FILES: &[(&str, &str)] = examples!(
    "holdpoint.toml",
    "release.yaml",
    "deploy.yaml",
    "infra.yaml",
    "refund.yaml",
    "incident.yaml",
    "triage.jsonl",
    "scripts/plan.sh",
    "scripts/push.sh",
    "scripts/ship.sh",
    "scripts/terraform.sh",
    "scripts/order.sh",
    "scripts/pay.sh",
    "scripts/gather.sh"
);
/// The people in the example's roles. `--as` may pick one; otherwise the user is the first.
const PEOPLE: [&str; 5] = ["alice", "bob", "carol", "dana", "erin"];
/// A second checkout, whose pinned script can be edited without blocking the other releases.
const HOTFIX_DIR: &str = "hotfix";
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn run(context: &Context, as_team: bool) -> Result<Exit> {
    if !has_terminal() {
        return Ok(explain_no_terminal());
    }
    let mut config = Config::load()?;
    config.notify = Notify::default();
    let me = PEOPLE.into_iter().find(|name| *name == context.who.name);
    let me = me.unwrap_or(PEOPLE[0]);
    let demo = Demo::new(me)?;
    let show = async |source| {
        let options = Options {
            sources: Sources(vec![source]),
            me: me.into(),
            read_only: context.flags.read_only,
            config,
            opening: None,
        };
        console::open(options).await
    };
    let shown = match demo.create_runs(me).await {
        Ok(()) if as_team => demo_server::serve_while(&demo.local, me, show).await,
        Ok(()) => show(Arc::new(demo.local.clone())).await,
        Err(refusal) => Err(refusal),
    };
    demo.clean_up().await;
    shown?;
    Ok(Exit::Done)
}

struct Demo {
    folder: TempDir,
    local: Local,
}

impl Demo {
    fn new(me: &str) -> Result<Self> {
        let folder =
            write_project().map_err(|error| Refusal::io("make the demo's folder", &error))?;
        let engine = Engine::new(Store::at(folder.path().join(STORE_DIR), false))?;
        let local = Local::new(engine, Who::new(me, Actor::Person));
        Ok(Self { folder, local })
    }

    /// Brings runs to every state that is worth seeing.
    async fn create_runs(&self, me: &str) -> Result<()> {
        self.failing_release().await?;
        tokio::try_join!(
            self.releases(),
            self.infra(),
            self.refunds(),
            self.incidents()
        )?;
        demo_requests::open(&self.local, me, self.folder.path()).await?;
        // Last, because nothing may tick between this gate opening and its pin changing.
        self.skipped_release().await?;
        self.local.tick().await?;
        let incident = self.workflow("incident.yaml", json!({}));
        self.start(self.person("carol"), incident).await?;
        Ok(())
    }

    /// Cancels whatever is still running, so that no process outlives the folder.
    async fn clean_up(self) {
        let all = RunQuery {
            limit: usize::MAX,
            brief: true,
            ..RunQuery::default()
        };
        let runs = self.local.runs(&all).await.unwrap_or_default().runs;
        let mut cancellations = Vec::new();
        for run in runs
            .into_iter()
            .filter(|run| !run.stopped() || run.queued_behind.is_some())
        {
            let cancel = Action::Cancel {
                run: run.run_id,
                gate: None,
                comment: None,
            };
            cancellations.push(self.local.act(cancel));
        }
        join_all(cancellations).await;
    }

    /// It survives a flaky push, passes staging, and fails in production while the console opens.
    async fn failing_release(&self) -> Result<()> {
        let params =
            json!({"version": "2.1.0", "service": "billing", "soak": "1ms", "drill": true});
        let run = self
            .start(self.person("carol"), self.workflow("release.yaml", params))
            .await?;
        for person in ["bob", "dana"] {
            let approval = answer(&run, Some(json!({"window": "now"})), "looks right");
            self.person(person).act(approval).await?;
        }
        Ok(())
    }

    async fn releases(&self) -> Result<()> {
        let tonight = || Some(json!({"window": "tonight"}));

        // Fully approved and on its way, with another queued behind it.
        let start = self.workflow(
            "release.yaml",
            json!({"version": "1.3.2", "service": "search"}),
        );
        let run = self.start(self.person("carol"), start).await?;
        self.act_as("bob", answer(&run, tonight(), "routine"))
            .await?;
        let second_approval = answer(&run, tonight(), "no new endpoints");
        self.person("dana").act(second_approval).await?;
        let queued = json!({"version": "1.3.4", "service": "search"});
        self.person("bob")
            .start(self.workflow("release.yaml", queued))
            .await?;

        // Superseded by the next one, while it waits for its review.
        let start = self.workflow("release.yaml", json!({"version": "1.3.9"}));
        self.start(self.person("carol"), start).await?;

        // Started by an assistant, rejected, re-run, and now half signed.
        let mut start = self.workflow("release.yaml", json!({"version": "1.4.0"}));
        start.correlation_id = Some("SHOP-2210".into());
        let first = self.start(self.assistant(), start).await?;
        let rejection = vote(&first, None, "The migration has no rollback.");
        self.act_as("dana", Action::Reject(rejection)).await?;
        let rerun = Action::Rerun {
            run: first.run_id,
            params: None,
            critique: None,
        };
        let second = self.act_as("carol", rerun).await?;
        self.act_as("bob", answer(&second, tonight(), "diff is small"))
            .await?;
        Ok(())
    }

    async fn infra(&self) -> Result<()> {
        let start = self.workflow("infra.yaml", json!({}));
        let run = self.start(self.person("carol"), start).await?;
        let approval = answer(&run, None, "the legacy host is drained");
        self.act_as("dana", approval).await?;
        Ok(())
    }

    async fn refunds(&self) -> Result<()> {
        let refund = |params| self.workflow("refund.yaml", params);
        let to_card = |amount: u32| Some(json!({"amount": amount, "method": "card"}));

        // `drill` crashes the payment. The run is not waited for, since only a tick will notice.
        let start = refund(json!({"order": 1038, "amount": 64, "drill": true}));
        let run = self.start(self.person("carol"), start).await?;
        let approval = answer(&run, to_card(64), "receipt matches");
        self.person("bob").act(approval).await?;

        let start = refund(json!({"order": 1036, "amount": 25}));
        let run = self.start(self.person("carol"), start).await?;
        self.act_as("bob", answer(&run, to_card(25), "within policy"))
            .await?;

        let start = refund(json!({"order": 1040, "amount": 1290}));
        let run = self.start(self.person("carol"), start).await?;
        self.act_as("bob", answer(&run, to_card(1290), "never delivered"))
            .await?;

        let start = refund(json!({"order": 1042, "amount": 189}));
        self.start(self.assistant(), start).await?;
        Ok(())
    }

    /// An agent gate that a person answers.
    async fn incidents(&self) -> Result<()> {
        let mut start = self.workflow("incident.yaml", json!({"alert": 4398, "service": "search"}));
        start.no_agents = true;
        let run = self.start(self.person("bob"), start).await?;
        let verdict = json!({
            "severity": "high",
            "action": "roll back",
            "because": "Timeouts began with the deploy, and only on its pods.",
        });
        self.act_as("bob", answer(&run, Some(verdict), "seen this before"))
            .await?;
        Ok(())
    }

    /// A gate that is overdue and whose pinned script has changed, so the next tick will skip it.
    async fn skipped_release(&self) -> Result<()> {
        let dir = self.folder.path().join(HOTFIX_DIR);
        let params = json!({"version": "1.3.3-hotfix", "service": "cart", "review_within": "1ms"});
        let mut start = self.workflow("release.yaml", params);
        start.dir.clone_from(&dir);
        self.start(self.person("carol"), start).await?;

        let cannot_edit = |error| Refusal::io("edit the demo's script", &error);
        let script = dir.join("scripts/ship.sh");
        let text = std::fs::read_to_string(&script).map_err(cannot_edit)?;
        std::fs::write(&script, text.replace("traffic=5", "traffic=100")).map_err(cannot_edit)
    }

    fn person(&self, name: &str) -> Local {
        self.local.for_caller(Who::new(name, Actor::Person))
    }

    fn assistant(&self) -> Local {
        self.local.for_caller(Who {
            assistant: Some("example".into()),
            ..Who::new("carol", Actor::Assistant)
        })
    }

    fn workflow(&self, file: &str, params: Value) -> Start {
        let root = self.folder.path();
        Start {
            file: root.join(file),
            dir: root.into(),
            params: Some(params),
            ..Start::default()
        }
    }

    /// Starts a run, and waits for it to stop.
    async fn start(&self, starter: Local, start: Start) -> Result<Run> {
        let run = starter.start(start).await?;
        self.wait_while_running(run).await
    }

    /// Acts as this person, and waits for the run to stop.
    async fn act_as(&self, person: &str, action: Action) -> Result<Run> {
        let run = self.person(person).act(action).await?;
        self.wait_while_running(run).await
    }

    /// Unlike a command's wait, this does not tick the clock.
    async fn wait_while_running(&self, mut run: Run) -> Result<Run> {
        let mut cursor = None;
        while run.status == RunStatus::Running {
            let next_change = self.local.changes(cursor.as_deref());
            let changes = match tokio::time::timeout(STEP_TIMEOUT, next_change).await {
                Ok(changes) => changes?,
                Err(elapsed) => return Err(Refusal::io("run the demo's steps", &elapsed.into())),
            };
            cursor = Some(changes.cursor);
            run = self.local.run(&run.run_id).await?;
        }
        Ok(run)
    }
}

fn write_project() -> std::io::Result<TempDir> {
    let folder = tempfile::Builder::new()
        .prefix("holdpoint-demo-")
        .tempdir()?;
    for (path, text) in FILES {
        write_file(&folder.path().join(path), text)?;
        if path.starts_with("scripts/") {
            write_file(&folder.path().join(HOTFIX_DIR).join(path), text)?;
        }
    }
    Ok(folder)
}

fn write_file(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    std::fs::write(path, text)
}

fn answer(run: &Run, value: Option<Value>, comment: &str) -> Action {
    Action::Answer(vote(run, value, comment))
}

/// A vote on the gate at which the run waits.
fn vote(run: &Run, value: Option<Value>, comment: &str) -> Vote {
    let gate = run.gate.as_ref().map(|gate| gate.gate_id.clone());
    Vote {
        gate: gate.unwrap_or_default(),
        value,
        comment: Some(comment.into()),
        seen: None,
    }
}

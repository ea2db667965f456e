//! The demo: the workflows under `examples/`, run by the real engine in a folder of their own.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cli::Context;
use crate::engine::Engine;
use crate::model::{Action, Actor, Refusal, Result, Run, RunStatus, Start, Vote, Who};
use crate::source::{Local, NativeSource, RunQuery, Source, Sources};
use crate::store::{STORE_DIR, Store};

macro_rules! examples {
    ($($path:literal),+) => { &[$(($path, include_str!(concat!("../../../examples/", $path)))),+] };
}

const FILES: &[(&str, &str)] = examples!(
    "holdpoint.toml",
    "release.yaml",
    "infra.yaml",
    "refund.yaml",
    "incident.yaml",
    "triage.jsonl",
    "scripts/plan.sh",
    "scripts/ship.sh",
    "scripts/terraform.sh",
    "scripts/order.sh",
    "scripts/pay.sh",
    "scripts/gather.sh"
);
/// The names in the example's roles. `--as` may pick one; otherwise the user is the first.
const CAST: [&str; 5] = ["alice", "bob", "carol", "dana", "erin"];
/// A second checkout, whose pinned script can be edited without holding up the other releases.
const HOTFIX: &str = "hotfix";

pub struct Demo {
    folder: TempDir,
    local: Local,
    me: String,
}

impl Demo {
    pub fn new(context: &Context) -> Result<Self> {
        let cannot = |error| Refusal::io("make the demo's folder", &error);
        let folder = tempfile::Builder::new()
            .prefix("holdpoint-demo-")
            .tempdir()
            .map_err(cannot)?;
        let scripts = FILES
            .iter()
            .filter(|(path, _)| path.starts_with("scripts/"))
            .map(|(path, text)| (format!("{HOTFIX}/{path}"), text));
        for (path, text) in FILES
            .iter()
            .map(|(path, text)| ((*path).to_owned(), text))
            .chain(scripts)
        {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| std::fs::write(&path, text))
                .map_err(cannot)?;
        }
        let me = CAST
            .into_iter()
            .find(|name| *name == context.who.name)
            .unwrap_or(CAST[0])
            .to_owned();
        let local = Local::new(
            Engine::new(Store::at(folder.path().join(STORE_DIR), false))?,
            Who::new(&me, Actor::Person),
        );
        Ok(Self { folder, local, me })
    }

    /// Brings runs to every state worth seeing. Returns the source, and who the user is.
    pub async fn stage(&self) -> Result<(Sources, String)> {
        tokio::try_join!(
            self.releases(),
            self.infra(),
            self.refunds(),
            self.incidents()
        )?;
        // Last, because nothing may tick between this gate opening and its pin changing.
        self.skipped_release().await?;
        self.local.tick().await?;
        self.start(
            &self.by("carol"),
            "incident.yaml",
            json!({}),
            Start::default(),
        )
        .await?;
        Ok((Sources(vec![Arc::new(self.local.clone())]), self.me.clone()))
    }

    /// Ends whatever is still running, so that nothing outlives the folder.
    pub async fn clear(self) {
        let runs = self
            .local
            .runs(&RunQuery {
                limit: usize::MAX,
                brief: true,
                ..RunQuery::default()
            })
            .await
            .unwrap_or_default()
            .runs;
        let moving = runs.into_iter().filter(|run| !run.stopped());
        join_all(moving.map(|run| {
            self.local.act(Action::Cancel {
                run: run.run_id,
                gate: None,
                comment: None,
            })
        }))
        .await;
    }

    async fn releases(&self) -> Result<()> {
        let window = || Some(json!({"window": "tonight"}));
        let soaking = self
            .start(
                &self.by("carol"),
                "release.yaml",
                json!({"version": "1.3.2"}),
                Start::default(),
            )
            .await?;
        self.vote("bob", &soaking, Action::Answer, window(), "routine")
            .await?;
        self.by("dana")
            .act(Action::Answer(vote(&soaking, window(), "no new endpoints")))
            .await?;

        let ticket = Start {
            correlation_id: Some("SHOP-2210".into()),
            ..Start::default()
        };
        let first = self
            .start(
                &self.assistant(),
                "release.yaml",
                json!({"version": "1.4.0"}),
                ticket,
            )
            .await?;
        self.vote(
            "dana",
            &first,
            Action::Reject,
            None,
            "The migration has no rollback.",
        )
        .await?;
        let second = self
            .by("carol")
            .act(Action::Rerun {
                run: first.run_id,
                params: None,
                critique: None,
            })
            .await?;
        self.vote(
            "bob",
            &self.settled(second).await?,
            Action::Answer,
            window(),
            "diff is small",
        )
        .await
        .map(drop)
    }

    async fn infra(&self) -> Result<()> {
        let run = self
            .start(&self.by("carol"), "infra.yaml", json!({}), Start::default())
            .await?;
        self.vote(
            "dana",
            &run,
            Action::Answer,
            None,
            "the legacy host is drained",
        )
        .await
        .map(drop)
    }

    async fn refunds(&self) -> Result<()> {
        let refund = async |params: Value| {
            self.start(&self.by("carol"), "refund.yaml", params, Start::default())
                .await
        };
        let answer = |amount: u32| Some(json!({"amount": amount, "method": "card"}));
        let crashing = refund(json!({"order": 1038, "amount": 64, "drill": true})).await?;
        self.by("bob")
            .act(Action::Answer(vote(
                &crashing,
                answer(64),
                "receipt matches",
            )))
            .await?;
        self.vote(
            "bob",
            &refund(json!({"order": 1036, "amount": 25})).await?,
            Action::Answer,
            answer(25),
            "within policy",
        )
        .await?;
        self.vote(
            "bob",
            &refund(json!({"order": 1040, "amount": 1290})).await?,
            Action::Answer,
            answer(1290),
            "never delivered",
        )
        .await?;
        self.start(
            &self.assistant(),
            "refund.yaml",
            json!({"order": 1042, "amount": 189}),
            Start::default(),
        )
        .await
        .map(drop)
    }

    async fn incidents(&self) -> Result<()> {
        let by_hand = Start {
            no_agents: true,
            ..Start::default()
        };
        let run = self
            .start(
                &self.by("bob"),
                "incident.yaml",
                json!({"alert": 4398, "service": "search"}),
                by_hand,
            )
            .await?;
        let verdict = json!({"severity": "high", "action": "roll back", "because": "Timeouts began with the deploy, and only on its pods."});
        self.vote(
            "bob",
            &run,
            Action::Answer,
            Some(verdict),
            "seen this before",
        )
        .await
        .map(drop)
    }

    async fn skipped_release(&self) -> Result<()> {
        let dir = self.folder.path().join(HOTFIX);
        let params = json!({"version": "1.3.3-hotfix", "review_within": "1ms"});
        self.start(
            &self.by("carol"),
            "release.yaml",
            params,
            Start {
                dir: dir.clone(),
                ..Start::default()
            },
        )
        .await?;
        let script = dir.join("scripts/ship.sh");
        let edit = std::fs::read_to_string(&script)
            .and_then(|text| std::fs::write(&script, text.replace("traffic=5", "traffic=100")));
        edit.map_err(|error| Refusal::io("edit the demo's script", &error))
    }

    fn assistant(&self) -> Local {
        self.local.for_caller(Who {
            assistant: Some("example".into()),
            ..Who::new("carol", Actor::Assistant)
        })
    }

    fn by(&self, name: &str) -> Local {
        self.local.for_caller(Who::new(name, Actor::Person))
    }

    async fn start(&self, who: &Local, file: &str, params: Value, start: Start) -> Result<Run> {
        let root = self.folder.path();
        self.settled(
            who.start(Start {
                file: root.join(file),
                dir: root.join(&start.dir),
                params: Some(params),
                ..start
            })
            .await?,
        )
        .await
    }

    async fn vote(
        &self,
        name: &str,
        run: &Run,
        how: fn(Vote) -> Action,
        value: Option<Value>,
        comment: &str,
    ) -> Result<Run> {
        self.settled(self.by(name).act(how(vote(run, value, comment))).await?)
            .await
    }

    /// Waits without ticking the clock, unlike a command.
    async fn settled(&self, mut run: Run) -> Result<Run> {
        let mut cursor = None;
        while run.status == RunStatus::Running {
            let changes = tokio::time::timeout(
                std::time::Duration::from_secs(60),
                self.local.changes(cursor.as_deref()),
            )
            .await;
            cursor = Some(
                changes
                    .map_err(|late| Refusal::io("run the demo's steps", &late.into()))??
                    .cursor,
            );
            run = self.local.run(&run.run_id).await?;
        }
        Ok(run)
    }
}

fn vote(run: &Run, value: Option<Value>, comment: &str) -> Vote {
    let gate = run
        .gate
        .as_ref()
        .map(|gate| gate.gate_id.clone())
        .unwrap_or_default();
    Vote {
        gate,
        value,
        comment: Some(comment.into()),
        seen: None,
    }
}

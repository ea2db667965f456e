//! `holdpoint worker`: takes work from the task queue until it is told to stop.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use temporalio_client::{Client, ClientOptions};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use super::activities::Activities;
use super::site::Site;
use super::workflows::{GroupWorkflow, RunWorkflow, StartWorkflow};
use crate::model::{Code, Refusal, Result};
use crate::outside::temporal::{GATES_ATTRIBUTE, grpc};
use crate::signals::{SignalKind, listen};
use crate::workflow::{PROJECT_FILE, TriggerKind};

/// How often the project's triggers and the source's key are read again.
const CHORES_EVERY: Duration = Duration::from_secs(5);
/// How often it makes again what someone else has deleted: a schedule, or its sign in the shared store.
const RESTORE_EVERY: Duration = Duration::from_mins(1);
/// How long a run's next task waits for the worker that last had it, which may be lost.
const STICKY_WAIT: Duration = Duration::from_secs(2);
const SDK_HEARTBEAT: Duration = Duration::from_secs(5);
/// Each costs about 90 KiB. Most runs wait for hours, and replaying one that was dropped is quick.
const RUNS_IN_MEMORY: usize = 100;
const REQUESTS_AT_ONCE: usize = 32;

/// `ready` is called once all is checked. The first stop signal lets the steps under way finish, and
/// the second does not.
pub async fn serve(
    site: Site,
    steps: NonZeroUsize,
    report: fn(&str),
    ready: impl FnOnce(&Site),
) -> Result<()> {
    let link = grpc::WorkerLink::new(&site.spec)?;
    site.check_source()?;
    check_project(&site)?;
    check_namespace(&site).await?;
    site.shared.sign_in(&site.queue).await?;
    let site = Arc::new(site);

    let namespace = &site.temporal.api.namespace;
    let connection = link.connect(namespace).await?;
    let runtime_options = RuntimeOptions::builder()
        .disable_environment_info(true)
        .build()
        .map_err(cannot_work)?;
    let runtime = Runtime::from_current_tokio(runtime_options).map_err(cannot_work)?;
    let client = Client::new(connection.clone(), ClientOptions::new(namespace).build())
        .map_err(cannot_work)?;
    let mut worker =
        Worker::new(&runtime, client, options(&site, steps, report)?).map_err(cannot_work)?;

    let (mut interrupt, mut terminate) = (
        listen(SignalKind::interrupt())?,
        listen(SignalKind::terminate())?,
    );
    let mut stop_signal = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let shut_down = worker.shutdown_handle();
    let stopped = async {
        stop_signal().await;
        report(
            "Taking no more work, and finishing the steps under way. Stop it again to kill them.",
        );
        shut_down();
        stop_signal().await;
    };
    let renew_key = async {
        loop {
            tokio::time::sleep(CHORES_EVERY).await;
            link.renew_key(&connection).await;
        }
    };
    ready(&site);
    tokio::select! {
        worked = worker.run() => worked.map_err(cannot_work),
        () = stopped => Ok(()),
        () = renew_key => Ok(()),
        never = keep_schedules(&site, report) => match never {},
    }
}

fn options(site: &Arc<Site>, steps: NonZeroUsize, report: fn(&str)) -> Result<WorkerOptions> {
    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(steps.get()))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(REQUESTS_AT_ONCE))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(REQUESTS_AT_ONCE))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .build();
    let version = concat!("holdpoint-", env!("CARGO_PKG_VERSION"));
    let options = WorkerOptions::new(&site.queue)
        .deployment_options(WorkerDeploymentOptions::from_build_id(version.into()))
        .client_identity_override(format!("{}@{}", std::process::id(), site.place()))
        .sticky_queue_schedule_to_start_timeout(STICKY_WAIT)
        .max_heartbeat_throttle_interval(SDK_HEARTBEAT)
        .max_cached_workflows(RUNS_IN_MEMORY)
        .tuner(tuner)
        .register_activities(Activities {
            site: site.clone(),
            report,
        })
        .register_workflow::<RunWorkflow>()
        .and_then(|options| options.register_workflow::<GroupWorkflow>())
        .and_then(|options| options.register_workflow::<StartWorkflow>());
    Ok(options.map_err(cannot_work)?.build())
}

/// In the wrong folder, it would fail the steps that it took, and delete the queue's schedules.
fn check_project(site: &Site) -> Result<()> {
    let folder = site.project.store.project();
    if folder.join(PROJECT_FILE).is_file() || !site.project.catalog()?.names().is_empty() {
        return Ok(());
    }
    let message = format!("{} has no {PROJECT_FILE} and no workflow", folder.display());
    Err(Refusal::new(
        Code::InvalidConfig,
        message,
        "Start the worker in a copy of the project.",
    ))
}

/// Without the search attribute, a run would get stuck at its first gate.
async fn check_namespace(site: &Site) -> Result<()> {
    if site.temporal.has_gates_attribute().await? {
        return Ok(());
    }
    let namespace = &site.temporal.api.namespace;
    let message = format!("the namespace {namespace} has no search attribute {GATES_ATTRIBUTE}");
    let hint = format!(
        "Run `temporal operator search-attribute create --namespace {namespace} --name {GATES_ATTRIBUTE} --type KeywordList`."
    );
    Err(Refusal::new(Code::InvalidConfig, message, hint))
}

/// A schedule is deleted only when this worker's own files change. Otherwise two workers that differ,
/// as during an upgrade, would undo each other's work for ever.
async fn keep_schedules(site: &Site, report: fn(&str)) -> Infallible {
    let (mut matched, mut said) = (None, Vec::new());
    let mut restored = Instant::now();
    loop {
        let mut warnings = Vec::new();
        let chore = async {
            let catalog = site.project.catalog()?;
            warnings.extend(
                catalog
                    .unreadable_files()
                    .map(|(_, fault)| format!("its triggers cannot be read: {fault}")),
            );
            for trigger in catalog
                .triggers()
                .filter(|trigger| matches!(trigger.declared.kind, TriggerKind::Event(_)))
            {
                warnings.push(format!(
                    "{}: `{}` never fires, since Temporal takes no events",
                    trigger.workflow, trigger.declared.label
                ));
            }
            let wanted = Some((
                site.wanted_schedules(&catalog),
                catalog.unreadable_files().count(),
            ));
            let has_changed = matched != wanted;
            if has_changed || restored.elapsed() >= RESTORE_EVERY {
                site.match_schedules(&catalog, has_changed)
                    .await?
                    .iter()
                    .for_each(|line| report(line));
                site.shared.sign_in(&site.queue).await?;
                (matched, restored) = (wanted, Instant::now());
            }
            Ok::<_, Refusal>(())
        };
        let trouble = chore.await.err();
        warnings.extend(trouble.map(|refusal| format!("{refusal}")));
        for warning in warnings.iter().filter(|warning| !said.contains(*warning)) {
            report(&format!("warning: {warning}"));
        }
        said = warnings;
        tokio::time::sleep(CHORES_EVERY).await;
    }
}

fn cannot_work(error: impl std::fmt::Display) -> Refusal {
    let hint =
        "Nothing is lost: other workers take its runs. Check the source with `holdpoint sources`.";
    Refusal::new(
        Code::Unreachable,
        format!("the worker cannot go on: {error}"),
        hint,
    )
}

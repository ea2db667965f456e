//! One activity's share of a run: the machine's wishes up to the end of one command, and on to the
//! gate after it. That gate's artifacts are thus copied on the worker that wrote them.

use super::growing::{Growing, Tail, log_name};
use super::lease::Lease;
use super::messages::{At, Head};
use super::open_run::OpenRun;
use super::scratch::Scratch;
use super::site::Site;
use crate::engine::pins::changed_approved_files;
use crate::engine::process::{self, Job};
use crate::engine::secrets::Fetcher;
use crate::machine::{Call, CopyFailure, Ending, GateDraft, GateFacts, Input, Next};
use crate::model::{Code, Halt, Refusal, Result, RunStatus, Time, limits, text};
use crate::outside::hash;
use crate::store::new_id;
use crate::workflow::StepKind;

struct Stepper<'a> {
    run: OpenRun<'a>,
    at: &'a At,
    lease: &'a Lease,
    scratch: Scratch,
    /// A command has ended, so the next is for another activity.
    has_run: bool,
}

/// Temporal may call this any number of times with one `at`, on any worker.
pub async fn take(site: &Site, at: &At, lease: &Lease) -> Result<Head> {
    let mut run = OpenRun::open(site, at).await?;
    if run.state.run.status != RunStatus::Running {
        return run.save(Time::now()).await;
    }
    let dir = &run.state.run.dir;
    if !dir.is_dir() {
        let message = format!(
            "its steps run in {}, which this worker lacks",
            dir.display()
        );
        return Err(Refusal::new(
            Code::NotFound,
            message,
            "Give every worker the whole project.",
        ));
    }
    lease.check()?;
    let differing = run.arrive();
    if !differing.is_empty() {
        let (names, worker) = (text::list(&differing, "and"), site.place());
        let detail = format!(
            "{names} is not as it was approved, in {worker}; retry goes on with whatever the next worker has"
        );
        run.advance(
            Input::Halt {
                halt: Halt::Stalled,
                detail,
            },
            Time::now(),
        )
        .await?;
        return run.save(Time::now()).await;
    }
    // This comes first, so that what it writes is not taken for a step's work.
    let Some(_claim) = run.fetch_made_files(lease).await? else {
        lease.check()?;
        return run.save(Time::now()).await;
    };
    let scratch = Scratch::fetch(&run.folder, &run.state.run, run.book.scratch.as_ref()).await?;
    // One mark must never stand for two commands, or a worker that wakes late could undo the second's.
    let has_run = run.book.is_mark && run.state.run.in_flight.is_none();
    let mut stepper = Stepper {
        run,
        at,
        lease,
        scratch,
        has_run,
    };
    stepper.carry_out_wishes().await?;
    // If a command was killed for that, its end says nothing about the step.
    lease.check()?;
    stepper.run.save(Time::now()).await
}

impl Stepper<'_> {
    async fn carry_out_wishes(&mut self) -> Result<()> {
        if self.run.state.run.in_flight.is_some() {
            self.run.state.log = self.log_so_far().await?.last(limits::FAILURE_LOG_BYTES);
        }
        // This may be another worker than the last, so the files are always looked at first.
        let mut next = Next::Proceed { check_files: true };
        let mut has_written_copies = false;
        while self.lease.is_wanted() {
            let files;
            let input = match next {
                Next::Proceed { .. } if self.has_run && self.is_at_command() => break,
                Next::Proceed { check_files } => {
                    files = self.files_if(check_files).await?;
                    Input::Proceed {
                        files: files.as_ref(),
                    }
                }
                Next::WriteCopies { copies, work } => {
                    has_written_copies = true;
                    let result = self.run.write_copies(copies).await?;
                    Input::CopiesWritten { work, result }
                }
                Next::FetchSecrets { sources, input } => {
                    let fetcher = Fetcher {
                        dir: &self.run.state.run.dir,
                        owner: self.lease,
                        is_wanted: &|| self.lease.is_wanted(),
                    };
                    let secrets = fetcher.fetch_all(sources);
                    self.lease.stop_watching();
                    if !self.lease.is_wanted() {
                        break;
                    }
                    files = self
                        .files_if(!self.run.state.run.approvals.is_empty())
                        .await?;
                    Input::SecretsFetched {
                        input,
                        secrets,
                        files: files.as_ref(),
                    }
                }
                Next::RunCommand(call) => {
                    self.record_start(&call).await?;
                    let Some(ending) = self.execute(&call, Tail::default()).await else {
                        break;
                    };
                    let changed = changed_approved_files(&self.run.state.run);
                    next = self
                        .take_result(&call, Input::CommandEnded { ending, changed })
                        .await?;
                    continue;
                }
                Next::RunRecover(call) => {
                    let Some(ending) = self.execute(&call, self.log_so_far().await?).await else {
                        break;
                    };
                    self.has_run = true;
                    Input::RecoverEnded {
                        input: call.input,
                        ending,
                    }
                }
                Next::PrepareGate(draft) => {
                    if has_written_copies {
                        // One of those may be this gate's artifact.
                        self.keep_scratch().await?;
                        if self.run.state.run.halt.is_some() {
                            break;
                        }
                    }
                    let facts = self.gate_facts(&draft).await?;
                    next = self
                        .run
                        .advance(Input::GatePrepared { draft, facts }, Time::now())
                        .await?;
                    self.run.note_doubtful_artifacts();
                    continue;
                }
                Next::AskAgent | Next::Wait | Next::End => break,
            };
            next = self.run.advance(input, Time::now()).await?;
        }
        Ok(())
    }

    fn is_at_command(&self) -> bool {
        matches!(
            self.run.workflow.steps[self.run.state.run.step_index].kind,
            StepKind::Command(_)
        )
    }

    async fn files_if(&self, is_wanted: bool) -> Result<Option<crate::machine::Files>> {
        if !is_wanted {
            return Ok(None);
        }
        self.run.files(Some(&self.scratch)).await.map(Some)
    }

    /// An effect begins only if Temporal still counts on this worker after the mark is written. So a
    /// worker that takes over is sure to find the mark.
    async fn record_start(&mut self, call: &Call) -> Result<()> {
        self.run.book.lost_on = None;
        self.run.book.mark(&self.run.folder, &self.at.book).await?;
        if call.operation_key.is_some() {
            self.lease.confirm().await?;
        }
        Ok(())
    }

    /// `None` if the command was stopped, or never begun, since it is no longer wanted.
    async fn execute(&mut self, call: &Call, log_so_far: Tail) -> Option<Ending> {
        if !self.lease.is_wanted() {
            return None;
        }
        let run = &self.run;
        let job = match Job::of_step(
            call,
            &run.state.run,
            &run.scratch(),
            &run.site.withheld_variables(),
        ) {
            Ok(job) => job,
            Err(why) => return Some(Ending::CouldNotStart(why)),
        };
        let log = Growing::new(&run.folder, self.log_name(), log_so_far);
        let ending = process::run(
            job,
            self.lease,
            |_, bytes| log.add(bytes),
            || self.lease.is_wanted(),
        );
        self.lease.stop_watching();
        self.run.state.log = log.finish(limits::FAILURE_LOG_BYTES).await;
        let ended_by_itself =
            matches!(&ending, Ending::Exited(status, _) if status.code().is_some());
        (ended_by_itself || self.lease.is_wanted()).then_some(ending)
    }

    async fn take_result(&mut self, call: &Call, ended: Input<'_>) -> Result<Next> {
        self.has_run = true;
        let next = self.run.advance(ended, Time::now()).await?;
        self.keep_scratch().await?;
        self.run.keep_changed_files(&self.scratch).await?;
        if call.operation_key.is_some() {
            // Temporal may be down just now, and an effect's result exists nowhere else.
            self.run.book.mark(&self.run.folder, &self.at.book).await?;
        }
        Ok(if self.run.state.run.halt.is_some() {
            Next::Wait
        } else {
            next
        })
    }

    /// Halts the run if the folder cannot follow it, since the step's result must stand.
    async fn keep_scratch(&mut self) -> Result<()> {
        let run = &self.run.state.run;
        if run.status.finished() && run.resume.is_none() {
            return Ok(());
        }
        match self.scratch.keep(&self.run.folder).await {
            Ok(digest) => self.run.book.scratch = digest.or(self.run.book.scratch.take()),
            Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
            Err(refusal) => {
                let detail = format!(
                    "what its last step wrote cannot follow it to another worker: {refusal}; retry goes on without that"
                );
                self.run
                    .advance(
                        Input::Halt {
                            halt: Halt::Stalled,
                            detail,
                        },
                        Time::now(),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    async fn gate_facts(&mut self, draft: &GateDraft) -> Result<Result<GateFacts, CopyFailure>> {
        let artifacts = match self
            .run
            .copy_artifacts(&draft.artifacts, &self.scratch)
            .await?
        {
            Ok(artifacts) => artifacts,
            Err(failure) => return Ok(Err(failure)),
        };
        let run = &self.run;
        let mut facts = GateFacts {
            id: hash::gate_id(new_id()?, &run.state.run.id),
            artifacts,
            ..GateFacts::default()
        };
        if let Some(id) = &draft.earlier_gate {
            let earlier = run.book.gate(id)?;
            facts.earlier_gate = Some(Box::new((
                earlier.record.clone(),
                earlier.content(&run.folder).await?,
            )));
        }
        if draft.takes_agent {
            facts.profile = run.site.project.profile_for(&run.workflow, &run.state.run);
        }
        Ok(Ok(facts))
    }

    /// That of the command in flight.
    fn log_name(&self) -> String {
        let run = &self.run.state.run;
        log_name(
            &run.id,
            run.in_flight.as_ref().map_or(0, |flight| flight.entry),
        )
    }

    async fn log_so_far(&self) -> Result<Tail> {
        Tail::read(&self.run.folder, &self.log_name()).await
    }
}

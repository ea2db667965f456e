//! The main loop of a run's workflow: it lets one activity at a time make the next book.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture, LocalBoxFuture};
use serde_json::{Value, json};
use temporalio_common::search_attributes::SearchAttributeKey;
use temporalio_common::{MemoValues, RetryPolicy};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    ApplicationFailure, ContinueAsNewOptions, LocalActivityOptions, MemoValue,
    SignalWorkflowOptions, TimerOptions, WorkflowCancellationToken as Token, WorkflowContext,
    WorkflowResult, WorkflowTermination,
};

use super::group::GroupWorkflow;
use super::run::RunWorkflow;
use super::{YEAR, activity_options, has_long_history, now, until, until_it_works};
use crate::model::{Action, Actor, Code, RunStatus, Time, Who, limits, text};
use crate::outside::temporal::GATES_ATTRIBUTE;
use crate::outside::temporal::memo::MEMO_KEY;
use crate::outside::temporal::own::SUMMARY_KEY;
use crate::worker::activities::Activities;
use crate::worker::convention;
use crate::worker::messages::{AgentEnd, Apply, At, Head, Request, Work};

const OPEN_GATES: SearchAttributeKey<Vec<String>> =
    SearchAttributeKey::keyword_list(GATES_ATTRIBUTE);
/// Stands in that attribute while a run needs an operator, so that one list finds those too.
const NEEDS_ATTENTION: &str = "#attention";
/// Time enough to hash large pins.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(5);

pub async fn move_run(context: &WorkflowContext<RunWorkflow>) -> WorkflowResult<RunStatus> {
    let mut mover = Mover {
        context,
        agent: Fuse::terminated(),
        stop_agent: Token::new(),
        has_seen_cancel: false,
    };
    mover.run().await
}

struct Mover<'a> {
    context: &'a WorkflowContext<RunWorkflow>,
    /// An agent changes no book while it thinks, so requests go on meanwhile.
    agent: Fuse<LocalBoxFuture<'a, AgentEnd>>,
    stop_agent: Token,
    has_seen_cancel: bool,
}

impl Mover<'_> {
    async fn run(&mut self) -> WorkflowResult<RunStatus> {
        let context = self.context;
        loop {
            self.notice_cancel();
            let work = context.state(|run| run.head.work);
            if work != Work::Agent {
                self.stop_agent.cancel();
            }
            // A request that comes before the run has joined its group may be about its turn.
            let takes_requests = work != Work::Join || self.is_asked_to_cancel();
            if takes_requests
                && let Some((request, ticket)) = context.state_mut(|run| run.inbox.pop_front())
            {
                self.apply(request, ticket, now(context)).await?;
            } else if context.state(RunWorkflow::must_leave_group) {
                self.leave_group().await;
            } else if self.agent.is_terminated()
                && (work == Work::Close || has_long_history(context))
            {
                let is_asked = |run: &RunWorkflow| !run.inbox.is_empty() && takes_requests;
                let is_settled =
                    |run: &RunWorkflow| is_asked(run) || context.all_handlers_finished();
                let _ = context
                    .wait_condition_with_options(is_settled, until(Token::new()))
                    .await;
                if !context.state(is_asked) {
                    return self.close();
                }
            } else if matches!(work, Work::Join | Work::Step) {
                self.work(work).await?;
            } else {
                if work == Work::Agent && self.agent.is_terminated() {
                    self.ask_agent();
                }
                self.wait().await?;
            }
        }
    }

    fn at(&self) -> At {
        self.context.state(|run| At::of(&run.head.summary))
    }

    /// A cancel that comes from Temporal's own tools is taken as any other.
    fn notice_cancel(&mut self) {
        let token = self.context.cancellation_token();
        if !token.is_cancelled() || std::mem::replace(&mut self.has_seen_cancel, true) {
            return;
        }
        self.context.state_mut(|run| {
            let comment = token.reason().filter(|reason| !reason.is_empty());
            let comment = comment.map(|reason| text::head(&reason, limits::COMMENT_BYTES).into());
            let action = Action::Cancel {
                run: run.head.summary.run.id.clone(),
                gate: None,
                comment,
            };
            let who = Who::new("a Temporal client", Actor::Person);
            run.inbox.push_back((
                Request::Act {
                    who,
                    action,
                    stored: None,
                },
                None,
            ));
        });
    }

    fn is_asked_to_cancel(&self) -> bool {
        self.context.state(has_cancel)
    }

    /// Ends when `condition` holds, or at a cancel that has yet to be noticed.
    fn interruption<'s>(
        &'s self,
        condition: impl Fn(&RunWorkflow) -> bool + 's,
    ) -> impl FusedFuture + 's {
        let token = if self.has_seen_cancel {
            Token::new()
        } else {
            self.context.cancellation_token()
        };
        self.context
            .wait_condition_with_options(condition, until(token))
    }

    async fn work(&mut self, work: Work) -> WorkflowResult<()> {
        let (context, stop) = (self.context, Token::new());
        let step = context.state(|run| run.head.summary.run.step.clone());
        let options = activity_options(until_it_works(), &stop, &step);
        context.state_mut(|run| run.is_busy = true);
        let mut activity = pin!(match work {
            Work::Join => context
                .execute_activity(Activities::join_group, self.at(), options)
                .left_future(),
            _ => context
                .execute_activity(Activities::step, self.at(), options)
                .right_future(),
        });
        let result = select! {
            result = activity => result,
            _ = self.interruption(has_cancel) => {
                stop.cancel();
                activity.await
            }
        };
        context.state_mut(|run| run.is_busy = false);
        // If it was cancelled between two tries, the book stays as it was.
        result.map_or(Ok(()), |head| self.publish(head))
    }

    fn ask_agent(&mut self) {
        self.stop_agent = Token::new();
        // A model costs money, so it is asked again only by a person.
        let once = RetryPolicy::builder().maximum_attempts(1).build();
        let options = activity_options(once, &self.stop_agent, "ask the agent");
        let gate = self
            .context
            .state(|run| run.head.summary.run.agent_gate.clone())
            .unwrap_or_default();
        let asked = self
            .context
            .execute_activity(Activities::ask_agent, self.at(), options);
        let or_failure = |ended: Result<_, temporalio_sdk::ActivityExecutionError>| {
            ended.unwrap_or_else(|error| {
                let cause = error
                    .failure()
                    .and_then(|failure| failure.cause.as_ref())
                    .filter(|_| error.as_timeout().is_none());
                let failure = cause.map_or("its worker was lost while it was answering", |cause| {
                    &cause.message
                });
                AgentEnd {
                    gate,
                    failure: failure.into(),
                    ..AgentEnd::default()
                }
            })
        };
        self.agent = asked.map(or_failure).boxed_local().fuse();
    }

    /// Waits for a request, for the agent, or for the run's next due time.
    async fn wait(&mut self) -> WorkflowResult<()> {
        let (context, stop) = (self.context, Token::new());
        let wake_at = context
            .state(|run| run.head.wake_at)
            .map(|at| at.min(now(context).plus(YEAR)));
        let mut timer: Pin<Box<_>> = Box::pin(match wake_at {
            Some(at) => {
                let wait = at.since(now(context)).max(Duration::from_millis(1));
                context
                    .timer(
                        TimerOptions::builder(wait)
                            .cancellation_token(stop.clone())
                            .build(),
                    )
                    .fuse()
            }
            None => Fuse::terminated(),
        });
        let mut agent = std::mem::replace(&mut self.agent, Fuse::terminated());
        let may_close = agent.is_terminated();
        let has_news = |run: &RunWorkflow| {
            !run.inbox.is_empty()
                || run.must_leave_group()
                || (may_close && has_long_history(context))
        };
        let (request, at) = select! {
            _ = timer => (Some(Request::Tick), wake_at),
            end = agent => (Some(Request::AgentEnded(end)), None),
            _ = self.interruption(has_news) => (None, None),
        };
        self.agent = agent;
        stop.cancel();
        match request {
            // A timer that has fired is due, whatever the clocks say.
            Some(request) => {
                self.apply(request, None, now(context).max(at.unwrap_or_default()))
                    .await
            }
            None => Ok(()),
        }
    }

    async fn apply(&self, request: Request, ticket: Option<u64>, now: Time) -> WorkflowResult<()> {
        let (is_cancel, stop) = (request.is_cancel(), Token::new());
        let is_awaited = is_cancel || ticket.is_some();
        let apply = Apply {
            at: self.at(),
            request,
            now,
            is_awaited,
        };
        let options = LocalActivityOptions::builder()
            .start_to_close_timeout(REQUEST_TIMEOUT)
            .schedule_to_close_timeout(YEAR)
            .retry_policy(until_it_works())
            .timer_backoff_threshold(Duration::from_secs(1))
            .cancellation_token(stop.clone())
            .build();
        let mut activity = pin!(self.context.execute_local_activity(
            Activities::apply,
            apply,
            options
        ));
        let mut applied = if is_awaited {
            activity.await?
        } else {
            // It may be waiting out trouble that never ends, and a cancel must get past it.
            select! {
                applied = activity => applied?,
                _ = self.interruption(has_cancel) => {
                    stop.cancel();
                    return activity.await.ok().and_then(|applied| applied.head).map_or(Ok(()), |head| self.publish(head));
                }
            }
        };
        // A run whose book is out of reach must not hold its group's turn for ever.
        if applied
            .reply
            .refusal
            .take_if(|refusal| is_cancel && refusal.code == Code::StoreError)
            .is_some()
        {
            let mut head = self.context.state(|run| run.head.clone());
            head.summary.end_unrecorded(
                RunStatus::Cancelled,
                "it was cancelled while its shared store was out of reach",
            );
            applied.head = Some(Head {
                work: Work::Close,
                question: None,
                ..head
            });
        }
        if let Some(head) = applied.head {
            self.publish(head)?;
        }
        self.context.state_mut(|run| {
            run.replies
                .extend(ticket.map(|ticket| (ticket, applied.reply)))
        });
        Ok(())
    }

    fn publish(&self, head: Head) -> WorkflowResult<()> {
        let before = self.context.state(|run| keywords(&run.head));
        if keywords(&head) != before {
            self.context
                .upsert_search_attributes([OPEN_GATES.value_set(keywords(&head))]);
        }
        self.context
            .upsert_memo(memo(&head).map(|(key, value)| (key, Some(MemoValue::new(value)))))?;
        self.context.state_mut(|run| run.head = head);
        Ok(())
    }

    async fn leave_group(&self) {
        let (group, id) = self.context.state_mut(|run| {
            run.has_left_group = true;
            (
                run.head.group.clone().unwrap_or_default(),
                run.head.summary.run.id.clone(),
            )
        });
        let options = SignalWorkflowOptions::builder()
            .cancellation_token(Token::new())
            .build();
        // It fails only if the group has closed, with nobody in it.
        let _ = self
            .context
            .external_workflow(group, None)
            .signal(GroupWorkflow::leave, id, options)
            .await;
    }

    /// Ends the workflow as its run ended. If the run goes on, it does so with a new history.
    fn close(&self) -> WorkflowResult<RunStatus> {
        let head = self.context.state(|run| run.head.clone());
        let run = &head.summary.run;
        match (head.work, run.status) {
            (Work::Close, RunStatus::Cancelled) => Err(WorkflowTermination::cancelled()),
            (Work::Close, RunStatus::Failed) => {
                Err(ApplicationFailure::non_retryable(run.error.clone().unwrap_or_default()).into())
            }
            (Work::Close, status) => Ok(status),
            _ => {
                let mut values = MemoValues::new();
                for (key, value) in memo(&head) {
                    values.insert(key, value);
                }
                let options = ContinueAsNewOptions::builder().memo(values).build();
                match self.context.continue_as_new(head, options)? {}
            }
        }
    }
}

fn has_cancel(run: &RunWorkflow) -> bool {
    run.inbox.iter().any(|(request, _)| request.is_cancel())
}

fn memo(head: &Head) -> [(&'static str, Value); 2] {
    [
        (MEMO_KEY, convention::memo(head)),
        (SUMMARY_KEY, json!(head.summary)),
    ]
}

fn keywords(head: &Head) -> Vec<String> {
    let run = &head.summary.run;
    let attention = (run.attention.is_some() || run.undismissed).then(|| NEEDS_ATTENTION.into());
    head.question
        .iter()
        .map(|question| question.id.clone())
        .chain(attention)
        .collect()
}

//! A run's side of its concurrency group. `workflows/group.rs` keeps the order.

use super::messages::{At, Head, Join, Request};
use super::open_run::OpenRun;
use super::site::Site;
use crate::machine::Input;
use crate::model::{Actor, Result, Time, Who};
use crate::outside::http::found;

/// Gives a new run its place in its group, once it has superseded those that give way.
pub async fn join(site: &Site, at: &At) -> Result<Head> {
    let mut open = OpenRun::open(site, at).await?;
    let run = &open.state.run;
    let group = Site::group_id(&site.queue, run.group.as_deref().unwrap_or_default());
    // A run that continues another is older work, so it must not cancel a newer run.
    let supersedes = open.workflow.supersedes() && run.origin.is_none();
    let mut ahead = site
        .join(
            &group,
            &Join {
                run: run.id.clone(),
                wants_all: supersedes,
            },
        )
        .await?;
    if supersedes {
        let actor = if run.trigger.is_some() {
            Actor::Clock
        } else {
            Actor::Person
        };
        let request = Request::Supersede {
            who: Who::new(&run.started_by, actor),
            by: run.id.clone(),
        };
        // Newest first, or one that is queued could get the turn of one that has given way.
        for index in (0..ahead.len()).rev() {
            // One that is not found may be about to start. Only its group can give up on it.
            if found(site.request(&ahead[index], &request).await)?
                .is_some_and(|reply| reply.has_ended)
            {
                ahead.remove(index);
            }
        }
    }
    open.book.has_joined = true;
    open.book.behind = ahead.into_iter().next();
    if let Some(behind) = open.book.behind.clone() {
        open.advance(Input::WaitTurn { behind }, Time::now())
            .await?;
    }
    open.save(Time::now()).await
}

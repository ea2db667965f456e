//! Exit statuses.

use super::output;
use crate::model::{Refusal, RunStatus};

/// The exit status of a command that did not end in a refusal.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    /// The command has already said what went wrong.
    Failed = 1,
    Usage = 2,
    NotApproved = 3,
    Waiting = 4,
}

impl Exit {
    pub fn failed_if(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }

    pub fn for_run(status: RunStatus) -> Self {
        match status {
            RunStatus::Completed => Self::Done,
            RunStatus::Running | RunStatus::Waiting => Self::Waiting,
            RunStatus::Rejected | RunStatus::Failed | RunStatus::Cancelled => Self::NotApproved,
        }
    }

    /// Prints each failure. The command has failed if there is any.
    pub fn after_reporting(failures: &[Refusal]) -> Self {
        for failure in failures {
            output::error(failure);
        }
        Self::failed_if(!failures.is_empty())
    }
}

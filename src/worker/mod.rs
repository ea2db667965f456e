//! The second host of `machine/`: runs that Temporal keeps, and that any number of workers move.
//!
//! A run's state is a [`book`] in the [`shared`] store, named by its digest. The run's Temporal
//! workflow holds that digest, and lets one activity at a time make the next book from it. So the
//! machine is called in activities, where it can read large values and files. A release may then
//! change a rule without changing what a history replays to, and no value need enter the history.
//!
//! | Part | Files |
//! |---|---|
//! | What is kept | `shared`, `book`, `trace`, `scratch`, `growing` |
//! | What Temporal carries | `messages`, `convention`, `validate`, `calls` |
//! | Work on one run | `open_run`, `files`, `made_files`, `start`, `rerun`, `queue`, `step`, `requests`, `agent`, `lease` |
//! | The worker | `workflows/`, `activities`, `in_use`, `schedules`, `serve` |

mod activities;
pub mod agent;
pub mod book;
mod calls;
mod convention;
mod files;
pub mod growing;
mod in_use;
mod lease;
mod made_files;
pub mod messages;
mod open_run;
mod queue;
mod requests;
mod rerun;
pub mod schedules;
mod scratch;
mod serve;
pub mod shared;
mod site;
mod start;
mod step;
mod trace;
mod validate;
mod workflows;

pub use rerun::continuation_id;
pub use serve::serve;
pub use site::Site;
pub use start::RERUNS;

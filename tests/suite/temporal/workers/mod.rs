//! Workflow files on Temporal: real workers, each with a copy of the project, on the real server.

mod crash;
mod files;
mod history;
mod messages;
mod rig;
mod rules;
mod same;

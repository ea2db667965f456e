//! The outside engines. Each folder holds one engine's API and what its replies mean.
//!
//! An engine implements [`contract::OutsideEngine`], and `source::adapter` makes a source of it.
//! The files beside the folders are tools that the engines share.

pub mod airflow;
pub mod cache;
pub mod contract;
pub mod github;
pub mod hash;
pub mod http;
pub mod json;
pub mod langgraph;
pub mod ledger;
pub mod messages;
pub mod swarmkit;
pub mod temporal;
mod timeline;
mod token;
pub mod transcript;
pub mod watch;
pub mod wf;

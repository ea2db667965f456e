//! The commands, each with its own arguments. The comments on those arguments are their `--help`.

pub mod actions;
pub mod adopt;
pub mod agents;
pub mod artifact;
pub mod ask;
pub mod audit;
pub mod backup;
pub mod check;
pub mod console;
pub mod demo;
pub mod emit;
pub mod gates;
mod listing;
pub mod manual;
pub mod mcp;
pub mod prune;
mod report;
pub mod run;
pub mod runs;
pub mod serve;
pub mod sources;
pub mod tick;
pub mod token;
pub mod trace;
pub mod transcript;
pub mod triggers;

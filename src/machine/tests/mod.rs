//! The machine's rules, tested on a host that lives in memory.

mod agents;
mod commands;
mod flow;
mod halts;
mod host;
mod pins;
mod property;
mod repairs;
mod votes;

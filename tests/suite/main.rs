//! Drives the real binary, on real SQLite, as users and their scripts do.

mod agents;
mod airflow;
mod conformance;
mod console;
mod engine;
mod github;
mod hooks;
mod langgraph;
mod real_assistants;
mod support;
mod swarmkit;
mod team;
mod temporal;
mod wf;

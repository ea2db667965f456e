//! Finds the runs that are stuck in a way which no list shows, such as an activity that keeps failing.
//!
//! That takes a description of each, so it goes slowly through the running runs, newest first, and
//! then starts again.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::api::{GATES_ATTRIBUTE, Info};
use super::ids::Execution;
use super::lists::{RUNNING, read_each};
use super::reader::Reader;
use crate::model::Result;

const RUNS_A_ROUND: usize = 200;
const PAUSE: Duration = Duration::from_secs(8);
const PAUSE_FOR_EACH_RUN: Duration = Duration::from_millis(60);

#[derive(Default)]
pub struct Sweep(Mutex<Position>);

#[derive(Default)]
struct Position {
    token: String,
    next_round: Option<Instant>,
    /// Each with the number of the pass that last found it so.
    troubled: Vec<(Execution, u64)>,
    pass: u64,
}

impl Sweep {
    pub async fn is_due(&self) -> bool {
        self.0
            .lock()
            .await
            .next_round
            .is_none_or(|at| at <= Instant::now())
    }

    /// Those found so far, after another round if one is due.
    pub async fn troubled(&self, reader: &Reader) -> Result<Vec<Execution>> {
        let mut position = self.0.lock().await;
        if position.next_round.is_none_or(|at| at <= Instant::now()) {
            position.round(reader).await?;
        }
        Ok(position
            .troubled
            .iter()
            .map(|(run, _)| run.clone())
            .collect())
    }
}

impl Position {
    async fn round(&mut self, reader: &Reader) -> Result<()> {
        // Taken, so that a token which the server no longer accepts is not sent again.
        let (api, token) = (&reader.api, std::mem::take(&mut self.token));
        let list = async || {
            let without_gates = format!("{RUNNING} AND {GATES_ATTRIBUTE} IS NULL");
            let condition = if api.has_attribute(GATES_ATTRIBUTE) {
                &without_gates
            } else {
                RUNNING
            };
            api.rows(condition, RUNS_A_ROUND, &token).await
        };
        let page = api.with_known_attributes(list).await?;
        let check = async |row: Info| {
            Ok((
                reader.describe(&row.execution).await?.trouble.is_some(),
                row.execution,
            ))
        };
        let checked = read_each(page.executions, check).await?;
        self.next_round = Some(Instant::now() + PAUSE + PAUSE_FOR_EACH_RUN * checked.len() as u32);
        for (is_troubled, run) in checked {
            self.troubled.retain(|(known, _)| *known != run);
            self.troubled
                .extend(is_troubled.then_some((run, self.pass)));
        }
        self.token = page.next_page_token;
        if self.token.is_empty() {
            // What a whole pass has not met is no longer running.
            self.troubled.retain(|(_, pass)| *pass == self.pass);
            self.pass += 1;
        }
        Ok(())
    }
}

//! Gates, and the inbox index over the pending ones.

use rusqlite::{Row, params};

use super::runs::read_run;
use super::transaction::{Tx, from_json, to_json};
use crate::model::{
    GateContent, GateId, GateRecord, GateStatus, Refusal, Result, RunId, RunRecord, Time,
};

const WITH_RUN: &str =
    "SELECT gates.state, runs.seq, runs.state FROM gates CROSS JOIN runs ON runs.seq = gates.run";

fn read_pair(row: &Row) -> Result<(GateRecord, RunRecord)> {
    Ok((from_json(row, 0)?, read_run(row, 1)?))
}

impl Tx<'_> {
    pub fn gate(&self, id: &GateId) -> Result<(GateRecord, RunRecord)> {
        self.first(
            &format!("{WITH_RUN} WHERE gates.id = ?"),
            [&id.0],
            read_pair,
        )?
        .ok_or_else(|| Refusal::no_gate(id))
    }

    pub fn pending_gate(&self, run: &RunRecord) -> Result<Option<GateRecord>> {
        let Some(id) = &run.gate else { return Ok(None) };
        self.first("SELECT state FROM gates WHERE id = ?", [&id.0], |row| {
            from_json(row, 0)
        })
    }

    pub fn gate_content(&self, id: &GateId) -> Result<GateContent> {
        self.first("SELECT content FROM gates WHERE id = ?", [&id.0], |row| {
            from_json(row, 0)
        })?
        .ok_or_else(|| Refusal::no_gate(id))
    }

    /// The latest gate of each step that has had one, oldest first.
    pub fn latest_gates(&self, run: &RunRecord) -> Result<Vec<GateRecord>> {
        let sql = "SELECT state, max(seq) AS latest FROM gates WHERE run = ? GROUP BY state ->> 'step' ORDER BY latest";
        self.all(sql, [run.seq], |row| from_json(row, 0))
    }

    /// The last `most` of the run's gates, oldest first.
    pub fn recent_gates(&self, run: &RunRecord, most: u32) -> Result<Vec<GateRecord>> {
        let sql = "SELECT state FROM (SELECT seq, state FROM gates WHERE run = ? ORDER BY seq DESC LIMIT ?) ORDER BY seq";
        self.all(sql, [run.seq, most.into()], |row| from_json(row, 0))
    }

    /// Notes that the run has gone past the gate with this step id.
    pub fn note_passed(&self, run: &RunRecord, step: &str) -> Result<()> {
        let sql = "INSERT INTO passed VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET run = max(run, excluded.run)";
        self.execute(sql, params![run.workflow, step, run.seq])?;
        Ok(())
    }

    /// The newest run of the same workflow that began after `run` and has gone past the gate that
    /// `run` is at.
    pub fn newer_run_past_gate(&self, run: &RunRecord) -> Result<Option<RunRecord>> {
        if run.is_ask() || !self.has_format(3)? {
            return Ok(None);
        }
        let sql = "SELECT runs.seq, runs.state FROM passed CROSS JOIN runs ON runs.seq = passed.run
                   WHERE workflow = ? AND step = ? AND passed.run > ?";
        self.first(sql, params![run.workflow, run.step, run.seq], |row| {
            read_run(row, 0)
        })
    }

    /// A few of the ids that start with `prefix`. Decided gates count, so that an old prefix never
    /// finds a new gate.
    pub fn gates_starting(&self, prefix: &str) -> Result<Vec<GateId>> {
        let sql = "SELECT id FROM gates WHERE id >= ?1 AND id < ?1 || '~' LIMIT 5";
        self.all(sql, [prefix.to_lowercase()], |row| Ok(GateId(row.get(0)?)))
    }

    /// Visits pending gates, soonest due and then oldest, until `visit` returns false.
    /// With `signer`, passes over those that this person surely cannot sign.
    pub fn each_pending(
        &self,
        signer: Option<&str>,
        mut visit: impl FnMut(GateRecord, RunRecord) -> Result<bool>,
    ) -> Result<()> {
        let sql = format!(
            "{WITH_RUN} WHERE pending AND (?1 IS NULL OR signers IS NULL OR instr(signers, ?1)) ORDER BY due_at, gates.seq"
        );
        self.each(&sql, [signer.map(between_newlines)], |row| {
            let (gate, run) = read_pair(row)?;
            visit(gate, run)
        })
    }

    pub fn pending_count(&self) -> Result<usize> {
        Ok(self.number("SELECT count(*) FROM gates WHERE pending", [])? as usize)
    }

    /// The runs whose gate or next try has fallen due.
    pub fn runs_due(&self) -> Result<Vec<RunId>> {
        let sql = "SELECT runs.id FROM gates CROSS JOIN runs ON runs.seq = gates.run WHERE pending AND due_at <= ? ORDER BY due_at, gates.seq";
        let read_id = |row: &Row| Ok(RunId(row.get(0)?));
        let tries =
            "SELECT id FROM next_tries CROSS JOIN runs ON seq = run WHERE at <= ? ORDER BY at";
        Ok([
            self.all(sql, [self.now.0], read_id)?,
            self.all(tries, [self.now.0], read_id)?,
        ]
        .concat())
    }

    /// The first due time still to come.
    pub fn next_due(&self) -> Result<Option<Time>> {
        let sql = "SELECT due_at FROM gates WHERE pending AND due_at > ? AND due_at < ? ORDER BY due_at LIMIT 1";
        let read_time = |row: &Row| Ok(Time(row.get(0)?));
        let of_gate = self.first(sql, [self.now.0, i64::MAX], read_time)?;
        let sql = "SELECT at FROM next_tries WHERE at > ? ORDER BY at LIMIT 1";
        Ok(of_gate
            .into_iter()
            .chain(self.first(sql, [self.now.0], read_time)?)
            .min())
    }

    pub fn insert_gate(
        &self,
        run: &RunRecord,
        gate: &GateRecord,
        content: &GateContent,
    ) -> Result<()> {
        let sql = "INSERT INTO gates (id, run, pending, due_at, state, content) VALUES (?, ?, 0, 0, '{}', ?)";
        self.execute(sql, params![gate.id.0, run.seq, to_json(content)?])?;
        self.save_gate(gate)
    }

    pub fn save_gate(&self, gate: &GateRecord) -> Result<()> {
        let due_at = gate.due.as_ref().map_or(i64::MAX, |due| due.at.0);
        self.execute(
            "UPDATE gates SET pending = ?, due_at = ?, signers = ?, state = ? WHERE id = ?",
            params![
                gate.status == GateStatus::Pending,
                due_at,
                signers(gate),
                to_json(gate)?,
                gate.id.0
            ],
        )?;
        if gate.status != GateStatus::Pending {
            let sql = "DELETE FROM reminders WHERE gate = (SELECT seq FROM gates WHERE id = ?)";
            self.execute(sql, [&gate.id.0])?;
        }
        Ok(())
    }

    pub fn save_gate_content(&self, id: &GateId, content: &GateContent) -> Result<()> {
        self.execute(
            "UPDATE gates SET content = ? WHERE id = ?",
            [&to_json(content)?, &id.0],
        )?;
        Ok(())
    }
}

/// The people whom the gate's roles still wait for, as the inbox query searches them. `None` means
/// anyone.
fn signers(gate: &GateRecord) -> Option<String> {
    let signoffs = gate.standing()?.signoffs;
    if signoffs.is_empty() {
        return None;
    }
    let names = signoffs.iter().flat_map(|signoff| &signoff.waiting_for);
    Some(names.map(|name| between_newlines(name)).collect())
}

/// A name in lower case, with a newline on each side so that `instr` matches only the whole of it.
fn between_newlines(name: &str) -> String {
    let name: String = name.trim().chars().flat_map(char::to_lowercase).collect();
    format!("\n{name}\n")
}

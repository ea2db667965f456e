//! The audit: the events that someone caused, and the chain of hashes over them.

use rusqlite::{Row, params};
use serde_json::{Value, json};

use super::migrations::RECORDS_FORMAT;
use super::transaction::{Tx, from_json};
use crate::model::audit::{Link, chained};
use crate::model::{AuditQuery, Result, Time, digest, limits, same_person};

const LINES_PER_PAGE: usize = 500;
const LINKS_PER_PAGE: i64 = 5_000;

/// All that a line's digest covers. Stores keep those digests, so this must not change.
const LINE: &str =
    "SELECT json_array(events.seq, entry, at, kind, step, by, text, data, run_id, workflow,
                        coalesce((SELECT id FROM runs WHERE runs.seq = run),
                                 (SELECT 'taken from its run' FROM runs WHERE id = run_id), run_id)),
                    CASE WHEN kind = 'pruned' AND json_valid(data) THEN data ->> 'lines' END
                    FROM events WHERE seq = ?";

impl Tx<'_> {
    /// Links the event that has just been written to the end of the chain.
    pub(super) fn add_link(&self, seq: i64) -> Result<()> {
        let line_digest = self.first(LINE, [seq], line_digest)?.unwrap_or_default();
        let sql = "SELECT lower(hex(hash)) FROM audit_chain ORDER BY seq DESC LIMIT 1";
        let head: Option<String> = self.first(sql, [], |row| Ok(row.get(0)?))?;
        let hash = chained(&head.unwrap_or_default(), &line_digest);
        let sql = "INSERT INTO audit_chain VALUES (?, unhex(?), unhex(?), NULL)";
        self.execute(sql, params![seq, line_digest, hash])?;
        Ok(())
    }

    /// A page of every place past `after` that has a line, a link or both.
    pub fn audit_links(&self, after: i64) -> Result<Vec<Link>> {
        let lines = "SELECT seq FROM events WHERE seq > ?1 AND by IS NOT NULL";
        if !self.has_format(RECORDS_FORMAT)? {
            let unchained = |row: &Row| {
                Ok(Link {
                    seq: row.get(0)?,
                    ..Link::default()
                })
            };
            return self.all(
                &format!("{lines} ORDER BY seq LIMIT ?2"),
                [after, LINKS_PER_PAGE],
                unchained,
            );
        }
        let sql = format!(
            "SELECT seq, nullif(lower(hex(digest)), ''), nullif(lower(hex(hash)), ''), pruned_by
             FROM ({lines} UNION SELECT seq FROM audit_chain WHERE seq > ?1 ORDER BY seq LIMIT ?2)
             LEFT JOIN audit_chain USING (seq) ORDER BY seq"
        );
        self.all(&sql, [after, LINKS_PER_PAGE], |row| {
            let seq = row.get(0)?;
            let line = self.first(LINE, [seq], |line| Ok((line_digest(line)?, line.get(1)?)))?;
            let (found, pruned_lines) = line.unzip();
            Ok(Link {
                seq,
                digest: row.get(1)?,
                hash: row.get(2)?,
                pruned_by: row.get(3)?,
                found,
                pruned_lines: pruned_lines.flatten(),
            })
        })
    }

    /// The `seq` of each of the run's lines that is in the chain.
    pub fn chained_lines(&self, run: i64) -> Result<Vec<i64>> {
        let sql = "SELECT seq FROM events CROSS JOIN audit_chain USING (seq) WHERE run = ?";
        self.all(sql, [run], |row| Ok(row.get(0)?))
    }

    pub fn mark_pruned(&self, lines: &[i64], pruned_by: i64) -> Result<()> {
        for line in lines {
            self.execute(
                "UPDATE audit_chain SET pruned_by = ? WHERE seq = ?",
                [pruned_by, *line],
            )?;
        }
        Ok(())
    }

    /// A page of the audit, oldest first.
    pub fn audit(&self, query: &AuditQuery) -> Result<Vec<Value>> {
        let run = query.run.as_ref().map(|id| self.run(id)).transpose()?;
        let of_run = if run.is_some() {
            "events.run = ?2"
        } else {
            "?2 IS NULL"
        };
        let [run_id, workflow, hash] = if self.has_format(RECORDS_FORMAT)? {
            [
                "run_id",
                "workflow",
                "(SELECT lower(hex(hash)) FROM audit_chain WHERE seq = events.seq)",
            ]
        } else {
            ["NULL"; 3]
        };
        let sql = format!(
            "SELECT events.seq, at, coalesce(runs.id, {run_id}), step, kind, by,
                 coalesce({workflow}, CASE WHEN json_valid(state) THEN state ->> 'workflow' END), data, {hash}
             FROM events LEFT JOIN runs ON runs.seq = events.run
             WHERE events.seq > ?1 AND by IS NOT NULL AND {of_run} AND at >= ?3 AND at < ?4
             ORDER BY events.seq"
        );
        let since = query.since.map_or(i64::MIN, |time| time.0);
        let until = query.until.map_or(i64::MAX, |time| time.0);
        let values = params![
            query.after.unwrap_or(0),
            run.map(|run| run.seq),
            since,
            until
        ];
        let mut lines = Vec::new();
        let mut bytes = 0;
        self.each(&sql, values, |row| {
            if is_wanted(query, row)? {
                let line = read_line(row)?;
                bytes += limits::json_bytes(&line);
                lines.push(line);
            }
            Ok(lines.len() < LINES_PER_PAGE && bytes < limits::PAGE_BYTES)
        })?;
        Ok(lines)
    }
}

fn line_digest(row: &Row) -> Result<String> {
    Ok(digest(row.get::<_, String>(0)?))
}

fn is_wanted(query: &AuditQuery, row: &Row) -> Result<bool> {
    let by: String = row.get(5)?;
    let workflow: String = row.get::<_, Option<_>>(6)?.unwrap_or_default();
    Ok(query
        .by
        .as_ref()
        .is_none_or(|wanted| same_person(wanted, &by))
        && query
            .workflow
            .as_ref()
            .is_none_or(|wanted| wanted.eq_ignore_ascii_case(&workflow)))
}

fn read_line(row: &Row) -> Result<Value> {
    let text = |column| row.get::<_, Option<String>>(column);
    let mut line = json!({
        "seq": row.get::<_, i64>(0)?,
        "at": Time(row.get(1)?),
        "run_id": text(2)?,
        "step": text(3)?,
        "kind": text(4)?,
        "by": text(5)?,
        "workflow": text(6)?,
    });
    if let (Value::Object(fields), Value::Object(data)) = (&mut line, from_json(row, 7)?) {
        fields.extend(data);
    }
    line["hash"] = text(8)?.into();
    Ok(line)
}

//! A run's trace. Only its end is in the book, so that a long run does not write it all at each step.

use serde::{Deserialize, Serialize};

use super::shared::Folder;
use crate::model::{LazyValue, LoggedEvent, Result, TraceEntry, limits};

const END_BYTES: usize = 8 << 10;
/// This many parts of one depth are joined into one that is deeper.
const PARTS_JOINED: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    /// Oldest first.
    parts: Vec<Part>,
    end: Vec<TraceEntry>,
}

/// A [`Trace`] in the shared store.
#[derive(Clone, Serialize, Deserialize)]
struct Part {
    /// The index of its last entry.
    last: u64,
    depth: u8,
    digest: String,
}

impl Trace {
    pub async fn add(&mut self, folder: &Folder, event: &LoggedEvent) -> Result<()> {
        let data: LazyValue = folder.parse(&folder.to_json(&event.data())?)?;
        self.end.push(TraceEntry {
            index: event.index,
            at: Some(event.at),
            kind: event.event.kind().word().into(),
            step: event.step.clone(),
            by: event.by.as_ref().map(|who| who.name.clone()),
            text: event.text(),
            data,
            ..TraceEntry::default()
        });
        if limits::json_bytes(&self.end) < END_BYTES {
            return Ok(());
        }
        let mut full = Self {
            end: std::mem::take(&mut self.end),
            parts: Vec::new(),
        };
        for depth in 0.. {
            let digest = folder.put_json(&full).await?;
            self.parts.push(Part {
                last: event.index,
                depth,
                digest,
            });
            let first_alike = self.parts.partition_point(|part| part.depth > depth);
            if self.parts.len() - first_alike < PARTS_JOINED {
                break;
            }
            full = Self {
                parts: self.parts.split_off(first_alike),
                end: Vec::new(),
            };
        }
        Ok(())
    }

    /// Visits the entries from the index `start`, until `visit` returns false. So does this, then.
    pub async fn each(
        &self,
        folder: &Folder,
        start: u64,
        visit: &mut (dyn FnMut(&TraceEntry) -> bool + Send),
    ) -> Result<bool> {
        for part in self.parts.iter().filter(|part| part.last >= start) {
            let part: Self = folder.get_json(&part.digest).await?;
            if !Box::pin(part.each(folder, start, visit)).await? {
                return Ok(false);
            }
        }
        Ok(self
            .end
            .iter()
            .filter(|entry| entry.index >= start)
            .all(visit))
    }
}

//! A request for a run's transcript, and where its chunks go.

use tokio::sync::mpsc;

use crate::model::{Batch, Chunk, ChunkKind};

pub struct Transcript {
    /// The `seq` of the last chunk that the reader already has.
    pub after: u64,
    /// Wait for more until the run stops.
    pub follow: bool,
    pub reader: mpsc::Sender<Batch>,
}

impl Transcript {
    /// Sends the chunks that the reader does not have yet.
    pub async fn send(&self, mut chunks: Vec<Chunk>) {
        chunks.retain(|chunk| chunk.seq > self.after);
        let restart = false;
        self.send_batch(Batch { restart, chunks }).await;
    }

    /// Sends the batch as it is, unless it says nothing.
    pub async fn send_batch(&self, batch: Batch) {
        if batch != Batch::default() {
            // It fails only if the reader has gone, and the adapter then drops the whole call.
            let _ = self.reader.send(batch).await;
        }
    }
}

/// A chunk that does not join with its neighbours.
pub fn passage(seq: u64, kind: ChunkKind, text: String) -> Chunk {
    Chunk {
        seq,
        block: seq,
        kind,
        text,
    }
}

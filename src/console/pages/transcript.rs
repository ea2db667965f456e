//! Turns a transcript's chunks into lines as they arrive, rendering each finished part only once.

use crate::console::text::{Line, lines, markdown};
use crate::console::theme::Tone;
use crate::model::{Batch, ChunkKind};

/// Text with no paragraph break is settled anyway once there is this much of it.
const MOST_UNSETTLED: usize = 4 << 10;

/// What the screen should add. `tail` replaces the tail before it.
#[derive(Debug, Default)]
pub struct Growth {
    pub restart: bool,
    pub settled: Vec<Line>,
    pub tail: Vec<Line>,
}

#[derive(Debug, Default)]
pub struct Feed {
    /// The last chunk taken.
    pub after: u64,
    passage: Option<(u64, ChunkKind)>,
    unsettled: String,
    /// Part of this passage has been settled, label and all.
    begun: bool,
}

impl Feed {
    pub fn take(&mut self, batch: Batch) -> Growth {
        if batch.restart {
            *self = Self::default();
        }
        let mut growth = Growth { restart: batch.restart, ..Growth::default() };
        for chunk in batch.chunks {
            if self.passage.is_some_and(|passage| passage != (chunk.block, chunk.kind)) {
                growth.settled.extend(self.render(&self.unsettled));
                growth.settled.push(Line::default());
                (self.unsettled, self.begun) = (String::new(), false);
            }
            (self.passage, self.after) = (Some((chunk.block, chunk.kind)), chunk.seq);
            self.unsettled.push_str(&chunk.text);
            if self.unsettled.len() > MOST_UNSETTLED {
                self.settle(&mut growth.settled);
            }
        }
        growth.tail = self.render(&self.unsettled);
        growth
    }

    /// Cuts at the last paragraph break, else the last line break, else the end.
    fn settle(&mut self, out: &mut Vec<Line>) {
        let text = std::mem::take(&mut self.unsettled);
        let recent = |at: &usize| text.len() - at < MOST_UNSETTLED / 2;
        let paragraph = text.rfind("\n\n").filter(recent).map(|at| at + 2);
        let (done, rest) =
            text.split_at(paragraph.or_else(|| text.rfind('\n').filter(recent).map(|at| at + 1)).unwrap_or(text.len()));
        out.extend(self.render(done));
        let is_markdown = self.passage.is_some_and(|(_, kind)| kind == ChunkKind::Text);
        // A code block that the cut fell inside is opened again.
        let fences = done.lines().filter(|line| is_markdown && line.trim_start().starts_with("```"));
        let open = fences.fold(None, |open, fence| open.xor(Some(fence)));
        out.extend((is_markdown && paragraph.is_some() && open.is_none()).then(Line::default));
        (self.unsettled, self.begun) = (open.map_or_else(|| rest.into(), |fence| format!("{fence}\n{rest}")), true);
    }

    fn render(&self, text: &str) -> Vec<Line> {
        let Some((_, kind)) = self.passage else { return Vec::new() };
        let (label, label_tone, tone) = match kind {
            ChunkKind::Text => return markdown::render(text),
            ChunkKind::Prompt => ("prompt   ", Tone::Label, Tone::Muted),
            ChunkKind::Thinking => ("thinking ", Tone::Muted, Tone::Comment),
            ChunkKind::ToolCall => ("call     ", Tone::Agent, Tone::Code),
            ChunkKind::ToolResult => ("result   ", Tone::Agent, Tone::Text),
            ChunkKind::Notice => ("• ", Tone::Warn, Tone::Warn),
        };
        let label = Line::new(label, label_tone);
        let mut out: Vec<_> = lines(&Line::default().pad(label.width()), text, tone).collect();
        if let Some(first) = out.first_mut().filter(|_| !self.begun) {
            *first = first.clone().overwrite_start(label);
        }
        out
    }
}

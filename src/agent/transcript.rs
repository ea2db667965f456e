//! Collects what a provider says and spends, until the engine stores it.

use std::cell::RefCell;

use crate::model::{Chunk, ChunkKind, Usage};

#[derive(Default)]
pub struct Transcript(RefCell<State>);

#[derive(Default)]
struct State {
    unstored: Vec<Chunk>,
    block: u64,
    /// The kind of the passage that more text may join.
    open: Option<ChunkKind>,
    earlier_requests: Usage,
    this_request: Usage,
}

impl Transcript {
    /// Its passages are numbered from just past `block`.
    pub fn after(block: u64) -> Self {
        Self(RefCell::new(State {
            block,
            ..State::default()
        }))
    }

    /// Starts a passage.
    pub fn passage(&self, kind: ChunkKind, text: &str) {
        self.end_passage();
        self.more(kind, text);
    }

    /// Goes on with the latest passage, if it is of this kind.
    pub(super) fn more(&self, kind: ChunkKind, text: &str) {
        if text.is_empty() {
            return;
        }
        let state = &mut *self.0.borrow_mut();
        state.block += u64::from(state.open.replace(kind) != Some(kind));
        match state.unstored.last_mut() {
            Some(last) if last.block == state.block => last.text.push_str(text),
            _ => state.unstored.push(Chunk {
                seq: 0,
                block: state.block,
                kind,
                text: text.into(),
            }),
        }
    }

    pub(super) fn end_passage(&self) {
        self.0.borrow_mut().open = None;
    }

    pub(super) fn next_request(&self) {
        let state = &mut *self.0.borrow_mut();
        state.earlier_requests = state
            .earlier_requests
            .plus(std::mem::take(&mut state.this_request));
        state.open = None;
    }

    /// Servers give running totals, so this replaces the request's earlier count.
    pub(super) fn count(&self, usage: Usage) {
        self.0.borrow_mut().this_request = usage;
    }

    pub fn usage(&self) -> Usage {
        let state = self.0.borrow();
        state.earlier_requests.plus(state.this_request)
    }

    /// What has been said since the last call.
    pub fn take(&self) -> Vec<Chunk> {
        std::mem::take(&mut self.0.borrow_mut().unstored)
    }
}

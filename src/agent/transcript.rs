//! Collects what a model says and what it costs, until the engine stores them.
//!
//! A transcript is a series of *passages*, such as a prompt, some thinking or a tool call. A
//! passage arrives in pieces, and all its chunks have the same `block` number.

use std::cell::RefCell;

use crate::model::{Chunk, ChunkKind, Usage};

/// Shared by the provider that writes to it and the engine that empties it, on one thread.
#[derive(Default)]
pub struct Transcript(RefCell<State>);

#[derive(Default)]
struct State {
    unstored: Vec<Chunk>,
    /// The number of the latest passage.
    block: u64,
    /// The kind of the latest passage, while more text may be added to it.
    open_kind: Option<ChunkKind>,
    /// Some text has come since the current request was sent.
    reply_has_begun: bool,
    earlier_requests: Usage,
    this_request: Usage,
}

impl Transcript {
    /// A transcript whose passages are numbered from `block + 1`.
    pub fn numbered_after(block: u64) -> Self {
        Self(RefCell::new(State {
            block,
            ..State::default()
        }))
    }

    /// Starts a new passage with `text`.
    pub fn start_passage(&self, kind: ChunkKind, text: &str) {
        self.end_passage();
        self.append(kind, text);
    }

    /// Adds to the latest passage if that is of this kind, and otherwise starts a new one.
    pub(super) fn append(&self, kind: ChunkKind, text: &str) {
        if text.is_empty() {
            return;
        }
        let state = &mut *self.0.borrow_mut();
        state.reply_has_begun = true;
        if state.open_kind != Some(kind) {
            state.open_kind = Some(kind);
            state.block += 1;
        }
        match state.unstored.last_mut() {
            Some(last) if last.block == state.block => last.text.push_str(text),
            _ => state.unstored.push(Chunk {
                // The store assigns it.
                seq: 0,
                block: state.block,
                kind,
                text: text.into(),
            }),
        }
    }

    pub(super) fn end_passage(&self) {
        self.0.borrow_mut().open_kind = None;
    }

    pub(super) fn begin_request(&self) {
        let state = &mut *self.0.borrow_mut();
        state.earlier_requests = state.earlier_requests.plus(state.this_request);
        state.this_request = Usage::default();
        state.open_kind = None;
        state.reply_has_begun = false;
    }

    pub(super) fn reply_has_begun(&self) -> bool {
        self.0.borrow().reply_has_begun
    }

    /// Servers report running totals, so this replaces the current request's count.
    pub(super) fn set_request_usage(&self, usage: Usage) {
        self.0.borrow_mut().this_request = usage;
    }

    /// The total for all requests so far.
    pub fn usage(&self) -> Usage {
        let state = self.0.borrow();
        state.earlier_requests.plus(state.this_request)
    }

    /// Removes and returns the chunks that have arrived since the last call.
    pub fn take(&self) -> Vec<Chunk> {
        std::mem::take(&mut self.0.borrow_mut().unstored)
    }
}

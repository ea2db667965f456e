//! Has the details of the rows next to the cursor ready, so that a move needs only one frame. What
//! was read ahead is only shown until the row has been read again, as any selected row is.

use crate::console::effect::{Effect, Read};
use crate::console::event::{DetailReply, Neighbour};
use crate::console::item::{RowId, Target};
use crate::console::state::App;
use crate::source::Changes;

impl App {
    pub(super) fn fetch_neighbours(&mut self) {
        if self.detail.loaded.is_none() || self.detail.neighbours_requested {
            return;
        }
        self.detail.neighbours_requested = true;
        let mut missing = self.rows_next_to_cursor();
        self.neighbours
            .retain(|known| missing.contains(&known.target));
        missing.retain(|target| self.neighbours.iter().all(|known| known.target != *target));
        let with_user = |target: Target| {
            let me = self.user_at(target.source).to_owned();
            (target, me)
        };
        let targets: Vec<_> = missing.into_iter().map(with_user).collect();
        if !targets.is_empty() {
            self.effects
                .push(Effect::Read(Read::Neighbours { targets }));
        }
    }

    fn rows_next_to_cursor(&self) -> Vec<Target> {
        let list = self.list();
        let positions = [Some(list.position + 1), list.position.checked_sub(1)];
        let target_at = |position| match list.get(position)?.id() {
            RowId::Run(target) => Some(target),
            _ => None,
        };
        positions
            .into_iter()
            .flatten()
            .filter_map(target_at)
            .collect()
    }

    pub(super) fn on_neighbour(&mut self, neighbour: Neighbour) {
        self.neighbours
            .retain(|known| known.target != neighbour.target);
        self.neighbours.push(neighbour);
    }

    pub(super) fn forget_changed_neighbours(&mut self, changes: &Changes) {
        let is_unchanged = |known: &Neighbour| {
            changes
                .runs
                .as_ref()
                .is_some_and(|runs| !runs.contains(&known.target.run))
        };
        let before = self.neighbours.len();
        self.neighbours.retain(is_unchanged);
        self.detail.neighbours_requested &= self.neighbours.len() == before;
    }

    /// Call this when the detail pane has just moved to another row.
    pub(super) fn show_what_was_read_ahead(&mut self) {
        let is_selected = |known: &Neighbour| Some(&known.target) == self.detail.target.as_ref();
        let Some(index) = self.neighbours.iter().position(is_selected) else {
            return;
        };
        for reply in self.neighbours.swap_remove(index).replies {
            if let DetailReply::Artifact { reference, .. } = &reply {
                self.detail.artifact.reference = Some(reference.clone());
            }
            self.on_detail_reply(self.detail.generation, reply);
        }
    }
}

//! Which way to search or to move.

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// The item that is met first when going this way through `items`.
    pub(super) fn first_of<T>(self, mut items: impl Iterator<Item = T>) -> Option<T> {
        match self {
            Self::Forward => items.next(),
            Self::Backward => items.last(),
        }
    }
}

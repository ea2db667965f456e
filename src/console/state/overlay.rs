//! What can be open on top of the panes. While it is open, it gets the keys.

use crate::console::dialog::Dialog;
use crate::console::form::Editor;

pub enum Overlay {
    Dialog(Box<Dialog>),
    Help {
        top: usize,
    },
    Palette(Palette),
    /// One line of text, typed in the footer.
    Prompt(Prompt, Editor),
}

#[derive(Default)]
pub struct Palette {
    pub query: Editor,
    /// A position among the entries that match the query.
    pub selected: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    Filter,
    Search,
    SaveAs,
    NameFilter,
}

//! Lays out the overlays that are drawn in a box: a dialog, the help and the palette. Drawing
//! paints the result, and the scroll keys measure it.

mod dialog;
mod help;
mod palette;
mod window;

pub use self::dialog::dialog;
pub use self::help::help;
pub use self::palette::palette;
pub use self::window::{Popup, key_hints};

//! Everything that the console knows, and the questions that can be asked of it. The `update`
//! folder changes it and the `draw` folder paints it. None of the three does IO or reads a clock.

mod alerts;
mod app;
mod availability;
mod detail;
mod document;
mod list;
mod overlay;
mod palette;

pub use self::alerts::Alerts;
pub use self::app::{App, Draft, DraftKey, Health, Settings, SourceState};
pub use self::detail::{ArtifactViewer, Detail, Highlights};
pub use self::list::List;
pub use self::overlay::{Overlay, Palette, Prompt};
pub use self::palette::{PaletteChoice, PaletteEntry};

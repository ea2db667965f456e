//! What the console is opened with, and the settings that follow from it.

use jiff::tz::TimeZone;

use crate::config::Config;
use crate::console::keymap::Keymap;
use crate::console::state::{Alerts, App, Settings};
use crate::console::theme::{self, Theme, Tone};
use crate::console::view::View;
use crate::model::{Filter, GateId, Result, RunId};
use crate::source::Sources;

pub struct Options {
    pub sources: Sources,
    pub me: String,
    pub read_only: bool,
    pub config: Config,
    pub opening: Option<Opening>,
}

/// The one thing to show at first. A filter for its id picks it out.
pub enum Opening {
    Gate(GateId),
    Run { run: RunId, why: Option<String> },
}

impl Opening {
    pub(super) fn show(self, app: &mut App) {
        let id = match self {
            Self::Gate(gate) => gate.0,
            Self::Run { run, why } => {
                app.view = View::Runs;
                if let Some(why) = why {
                    app.show_message(why, Tone::Warn);
                }
                run.0
            }
        };
        app.set_filter(&Filter::quote(&id));
    }
}

impl Options {
    /// Fails if the configuration has a fault. Call it before taking over the terminal.
    pub(super) fn settings(&self) -> Result<Settings> {
        let config = &self.config;
        let keymap = Keymap::new(&config.keys)?;
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let theme = if no_colour {
            Theme::colourless()?
        } else {
            Theme::load(config.theme.as_deref().unwrap_or(theme::DEFAULT))?
        };
        let source_names = self.sources.0.iter().map(|source| source.name().to_owned());
        Ok(Settings {
            me: self.me.clone(),
            source_names: source_names.collect(),
            read_only: self.read_only,
            keymap,
            theme,
            theme_names: if no_colour {
                Vec::new()
            } else {
                Theme::names()
            },
            saved_filters: config.filters.clone(),
            alerts: Alerts::new(&config.notify)?,
            zone: TimeZone::system(),
        })
    }
}

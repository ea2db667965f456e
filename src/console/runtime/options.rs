//! What the console is opened with, and the settings that follow from it.

use jiff::tz::TimeZone;

use crate::config::Config;
use crate::console::keymap::Keymap;
use crate::console::state::{Alerts, Settings};
use crate::console::theme::{self, Theme};
use crate::model::Result;
use crate::source::Sources;

pub struct Options {
    pub sources: Sources,
    pub me: String,
    pub read_only: bool,
    pub config: Config,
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

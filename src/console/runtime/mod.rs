//! The loop: feeds events to the state, hands its effects on, and paints.

mod jobs;
mod notifier;
pub(super) mod reads;
mod terminal;
mod watch;
pub(super) mod writes;

use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use self::jobs::Jobs;
use self::terminal::{Keyboard, Terminal};
use super::commands::Keymap;
use super::draw::draw;
use super::event::{Effect, Event, OnTerminal};
use super::state::{Alerts, App, Settings};
use super::theme::{self, Theme};
use crate::config::Config;
use crate::model::{Result, Time};
use crate::signals::{Signal, SignalKind, listen};
use crate::source::Sources;

/// How long a frame waits for the detail that a key asked for, so that the pane does not blink.
const DETAIL_GRACE: Duration = Duration::from_millis(4);
/// A flood of events is painted in batches, and never keeps a key waiting longer than one.
const BATCH: usize = 64;

pub type Events = mpsc::UnboundedSender<Event>;

pub struct Options {
    pub sources: Sources,
    pub me: String,
    pub read_only: bool,
    pub config: Config,
}

struct Console {
    app: App,
    terminal: Terminal,
    jobs: Jobs,
    quitting: bool,
    interrupted: Signal,
}

/// Runs until the user quits, a signal arrives or the terminal closes.
pub async fn open(options: Options) -> Result<()> {
    let settings = settings(&options)?;
    let (mut terminated, mut hung_up, mut quit) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::hangup())?,
        listen(SignalKind::quit())?,
    );
    let mut continued = listen(SignalKind::from_raw(rustix::process::Signal::CONT.as_raw()))?;
    let interrupted = listen(SignalKind::interrupt())?;
    let (sender, mut events) = mpsc::unbounded_channel();
    let jobs = Jobs::start(&options, settings.zone.clone(), sender);
    let terminal = Terminal::enter(options.config.mouse.unwrap_or(true))?;
    let mut keyboard = Keyboard::start();
    let mut console = Console {
        app: App::new(settings, terminal.size()?, Time::now()),
        terminal,
        jobs,
        quitting: false,
        interrupted,
    };
    while !console.quitting {
        if console
            .terminal
            .paint(|spare| draw(&console.app, spare))
            .is_err()
        {
            break;
        }
        let next_second =
            Duration::from_millis(1_000 - Time::now().0.rem_euclid(1_000).unsigned_abs());
        tokio::select! {
            biased;
            _ = terminated.recv() => break,
            _ = hung_up.recv() => break,
            _ = quit.recv() => break,
            _ = console.interrupted.recv() => break,
            _ = continued.recv() => console.terminal.resume()?,
            input = keyboard.next() => {
                let Some(event) = input else { break };
                console.take(event).await?;
                // Only now, so that a key which starts an editor leaves the later ones to it.
                keyboard.read_on();
                if console.app.detail.is_loading() && let Ok(Some(event)) = tokio::time::timeout(DETAIL_GRACE, events.recv()).await {
                    console.take(event).await?;
                }
            }
            Some(event) = events.recv() => console.take(event).await?,
            // This also notices a terminal that closed with no signal.
            () = tokio::time::sleep(next_second) => match console.terminal.size() {
                Ok(size) => console.take(Event::Resize(size)).await?,
                Err(_) => break,
            },
        }
        for event in std::iter::from_fn(|| events.try_recv().ok()).take(BATCH) {
            console.take(event).await?;
        }
    }
    drop(console.terminal);
    console.jobs.finish().await
}

fn settings(options: &Options) -> Result<Settings> {
    let config = &options.config;
    let colourless = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Ok(Settings {
        me: options.me.clone(),
        sources: options
            .sources
            .0
            .iter()
            .map(|source| source.name().to_owned())
            .collect(),
        read_only: options.read_only,
        keymap: Keymap::new(&config.keys)?,
        theme: if colourless {
            Theme::colourless()?
        } else {
            Theme::load(config.theme.as_deref().unwrap_or(theme::DEFAULT))?
        },
        themes: if colourless {
            Vec::new()
        } else {
            Theme::names()
        },
        filters: config.filters.clone(),
        alerts: Alerts::new(&config.notify)?,
        zone: TimeZone::system(),
    })
}

impl Console {
    async fn take(&mut self, event: Event) -> Result<()> {
        for effect in self.app.update(event, Time::now()) {
            match effect {
                Effect::Terminal(OnTerminal::Quit) => self.quitting = true,
                Effect::Terminal(effect) => {
                    let lends = matches!(effect, OnTerminal::Edit(..) | OnTerminal::Page(_));
                    let reply = self.terminal.perform(effect).await?;
                    if lends {
                        // A Ctrl-C typed there was meant for that program.
                        self.interrupted = listen(SignalKind::interrupt())?;
                    }
                    // At once, before any key that was typed after it.
                    for event in reply.into_iter().chain(
                        self.terminal
                            .size()
                            .ok()
                            .map(Event::Resize)
                            .filter(|_| lends),
                    ) {
                        Box::pin(self.take(event)).await?;
                    }
                }
                other => self.jobs.run(other),
            }
        }
        Ok(())
    }
}

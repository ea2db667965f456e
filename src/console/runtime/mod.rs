//! The console's main loop: paint, wait for an event, update the state, start its effects.

mod artifacts;
mod blocking;
mod external;
mod jobs;
mod keyboard;
mod notifier;
mod options;
pub(super) mod reads;
pub(super) mod sender;
mod signals;
pub(super) mod tasks;
mod terminal;
mod tmux;
mod watch;

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use self::jobs::Jobs;
use self::keyboard::Keyboard;
pub use self::options::{Opening, Options};
use self::signals::{Received, Signals};
use self::terminal::Terminal;
use super::draw::draw;
use super::effect::{Effect, TerminalEffect};
use super::event::Event;
use super::state::App;
use crate::model::{Result, Time};

/// How long a frame waits for the detail that a key asked for, so that the pane does not blink.
const DETAIL_GRACE: Duration = Duration::from_millis(4);
/// The most events to apply between two frames, so that a flood cannot keep a key waiting.
const EVENTS_PER_FRAME: usize = 64;

struct Console {
    app: App,
    terminal: Terminal,
    keyboard: Keyboard,
    signals: Signals,
    jobs: Jobs,
    /// What the jobs report.
    events: UnboundedReceiver<Event>,
    quitting: bool,
}

/// Runs until the user quits, a signal arrives or the terminal closes.
pub async fn open(options: Options) -> Result<()> {
    let settings = options.settings()?;
    let signals = Signals::listen()?;
    let (sender, events) = sender::channel();
    let jobs = Jobs::start(&options, settings.zone.clone(), sender);
    let terminal = Terminal::enter(options.config.mouse.unwrap_or(true))?;
    let keyboard = Keyboard::start();
    let mut console = Console {
        app: App::new(settings, terminal.size()?, Time::now()),
        terminal,
        keyboard,
        signals,
        jobs,
        events,
        quitting: false,
    };
    if let Some(opening) = options.opening {
        opening.show(&mut console.app);
    }
    console.run().await?;
    // Give the terminal back before waiting for the last tasks.
    drop(console.terminal);
    console.jobs.finish().await
}

impl Console {
    async fn run(&mut self) -> Result<()> {
        while !self.quitting {
            let painted = self.terminal.paint(|spare| draw(&self.app, spare));
            if painted.is_err() {
                break;
            }
            tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    Received::Stop => break,
                    Received::Continue => self.terminal.resume()?,
                },
                input = self.keyboard.next() => match input {
                    Some(event) => self.handle_input(event).await?,
                    None => break,
                },
                Some(event) = self.events.recv() => self.handle(event).await?,
                // This also notices a terminal that has closed without a signal.
                () = tokio::time::sleep(until_next_second()) => match self.terminal.size() {
                    Ok(size) => self.handle(Event::Resize(size)).await?,
                    Err(_) => break,
                },
            }
            self.handle_waiting_events().await?;
        }
        Ok(())
    }

    async fn handle_input(&mut self, event: Event) -> Result<()> {
        self.handle(event).await?;
        // Not sooner: if this key starts an editor, the keys after it belong to the editor.
        self.keyboard.read_next();
        if self.app.detail.is_loading()
            && let Ok(Some(reply)) = tokio::time::timeout(DETAIL_GRACE, self.events.recv()).await
        {
            self.handle(reply).await?;
        }
        Ok(())
    }

    async fn handle_waiting_events(&mut self) -> Result<()> {
        for _ in 0..EVENTS_PER_FRAME {
            let Ok(event) = self.events.try_recv() else {
                break;
            };
            self.handle(event).await?;
        }
        Ok(())
    }

    async fn handle(&mut self, event: Event) -> Result<()> {
        for effect in self.app.update(event, Time::now()) {
            match effect {
                Effect::Read(read) => self.jobs.read(read),
                Effect::Task(task) => self.jobs.start_task(task),
                Effect::Notify(notification) => self.jobs.notify(notification),
                Effect::Terminal(effect) => self.perform_on_terminal(effect).await?,
            }
        }
        Ok(())
    }

    async fn perform_on_terminal(&mut self, effect: TerminalEffect) -> Result<()> {
        match effect {
            TerminalEffect::Copy(text) => self.terminal.copy(&text).await?,
            TerminalEffect::SetTitle(title) => self.terminal.set_title(title)?,
            TerminalEffect::Bell => self.terminal.ring_bell()?,
            TerminalEffect::DesktopNotification(text) => self.terminal.notify_desktop(&text)?,
            TerminalEffect::Repaint => self.terminal.forget_screen(),
            TerminalEffect::Suspend => self.terminal.suspend()?,
            TerminalEffect::Quit => self.quitting = true,
            TerminalEffect::Edit(text, extension) => {
                self.terminal.release();
                let edited = external::edit(&text, extension).await;
                self.resume_after_program(Some(Event::Edited(edited)))
                    .await?;
            }
            TerminalEffect::Page(file) => {
                self.terminal.release();
                let failure = external::page(&file.text).await.err();
                let report = failure.map(|refusal| Event::Message(Err(refusal)));
                self.resume_after_program(report).await?;
            }
        }
        Ok(())
    }

    /// Takes the terminal back from an editor or a pager. Its result is applied at once, ahead of
    /// any key that was typed after it.
    async fn resume_after_program(&mut self, result: Option<Event>) -> Result<()> {
        self.terminal.resume()?;
        // A Ctrl-C that was typed meanwhile was meant for that program.
        self.signals.discard_interrupts()?;
        if let Some(event) = result {
            Box::pin(self.handle(event)).await?;
        }
        if let Ok(size) = self.terminal.size() {
            Box::pin(self.handle(Event::Resize(size))).await?;
        }
        Ok(())
    }
}

fn until_next_second() -> Duration {
    let into_this_second = Time::now().0.rem_euclid(1_000).unsigned_abs();
    Duration::from_millis(1_000 - into_this_second)
}

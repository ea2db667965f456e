//! A console with no terminal: it takes keys, runs its effects at once, and shows its screen as
//! text.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use ratatui::layout::Size;
use serde_json::Value;

use super::scripted::{Scripted, World};
use crate::config::Config;
use crate::console::draw::draw;
use crate::console::effect::{Effect, Task};
use crate::console::event::{Event, InboxReply};
use crate::console::item::Item;
use crate::console::keymap::{Keymap, parse_key};
use crate::console::runtime::reads::Reader;
use crate::console::runtime::{sender, tasks};
use crate::console::state::{Alerts, App, Settings};
use crate::console::theme::Theme;
use crate::model::*;
use crate::source::{Changes, InboxQuery, Source, Sources};

/// Noon, UTC.
pub const NOW: Time = Time(1_798_200_000_000);

/// A run waiting at an approval whose id is `id` and whose title is "Ship ID?".
pub fn waiting(id: &str) -> Run {
    let actions = [Verb::Answer, Verb::Reject, Verb::Cancel, Verb::Rerun]
        .into_iter()
        .fold(Offers::default(), Offers::offer);
    let run_id = RunId(format!("run-{id}"));
    let title = format!("Ship {id}?");
    let started_at = Time(NOW.0 - 600_000);
    let gate = Gate {
        gate_id: GateId(id.into()),
        run_id: run_id.clone(),
        workflow: "release".into(),
        step: "review".into(),
        title: title.clone(),
        opened_at: started_at,
        started_by: "carol".into(),
        revision: "0".into(),
        actions: actions.clone(),
        ..Gate::default()
    };
    Run {
        run_id,
        source: "local".into(),
        workflow: "release".into(),
        status: RunStatus::Waiting,
        gate: Some(Box::new(gate)),
        params: serde_json::json!({}).into(),
        started_by: "carol".into(),
        attempt: 1,
        title,
        started_at,
        updated_at: started_at,
        actions,
        ..Run::default()
    }
}

pub fn due_in(seconds: i64) -> Option<Due> {
    Some(Due {
        at: Time(NOW.0 + seconds * 1_000),
        action: DueAction::Timeout,
        then: Some("tell".into()),
    })
}

pub struct Console {
    pub app: App,
    pub source: Arc<Scripted>,
    /// Effects for the terminal, the notifier and the user's files, which are only noted.
    pub noted: Vec<Effect>,
    /// While set, reads and actions pile up here unanswered.
    pub held: Option<Vec<Effect>>,
    now: Time,
    runtime: tokio::runtime::Runtime,
}

impl Console {
    pub fn with(ids: &[&str]) -> Self {
        Self::configured(ids, "", false)
    }

    pub fn configured(ids: &[&str], config: &str, read_only: bool) -> Self {
        let config: Config = crate::files::parse_toml(config, "config.toml").unwrap();
        let settings = Settings {
            me: "alice".into(),
            source_names: vec!["local".into()],
            read_only,
            keymap: Keymap::new(&config.keys).unwrap(),
            theme: Theme::built_in("terminal").unwrap(),
            theme_names: vec!["dark".into()],
            saved_filters: config.filters,
            alerts: Alerts::new(&config.notify).unwrap(),
            zone: jiff::tz::TimeZone::UTC,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let app = App::new(settings, Size::new(80, 24), NOW);
        let mut console = Self {
            app,
            source: Arc::default(),
            noted: Vec::new(),
            held: None,
            now: NOW,
            runtime,
        };
        console.change(|world| world.runs = ids.iter().map(|id| waiting(id)).collect());
        console
    }

    /// With the answer dialog open on a gate that has this schema.
    pub fn answering(schema: Value) -> Self {
        let mut console = Self::with(&["one"]);
        console.resize(100, 40);
        console.change(|world| world.gate("one").answer_schema = Some(schema));
        console.press("a");
        console
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.source.world()
    }

    /// Changes the world, and tells the console as its watcher would.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut World) -> T) {
        change(&mut self.world());
        let inbox = self
            .runtime
            .block_on(self.source.inbox(InboxQuery::All))
            .unwrap();
        let items = inbox.rows.into_iter().map(|row| Item::gate(0, row));
        self.send(Event::Inbox(InboxReply {
            source: 0,
            query: InboxQuery::All,
            items: items.collect(),
            total: inbox.total,
        }));
        self.send(Event::SourceChanged(0, Changes::default()));
    }

    pub fn send(&mut self, event: Event) {
        for effect in self.app.update(event, self.now) {
            self.perform(effect);
        }
    }

    pub fn release(&mut self) {
        for effect in self.held.take().unwrap() {
            self.perform(effect);
        }
    }

    fn perform(&mut self, effect: Effect) {
        let needs_source = matches!(effect, Effect::Read(_) | Effect::Task(Task::Submit(..)));
        if needs_source && let Some(held) = &mut self.held {
            held.push(effect);
            return;
        }
        let sources = Sources(vec![self.source.clone()]);
        match effect {
            Effect::Read(read) => {
                let (events, mut replies) = sender::channel();
                let zone = jiff::tz::TimeZone::UTC;
                let reader = Reader {
                    sources,
                    zone,
                    events,
                };
                self.runtime.block_on(reader.read(read));
                while let Ok(event) = replies.try_recv() {
                    self.send(event);
                }
            }
            Effect::Task(task @ Task::Submit(..)) => {
                let event = self.runtime.block_on(tasks::perform(&sources, task));
                self.send(event);
            }
            other => self.noted.push(other),
        }
    }

    /// Takes the names of keys, with spaces between them.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.send(Event::Key(parse_key(key).unwrap()));
        }
    }

    pub fn write(&mut self, text: &str) {
        for character in text.chars() {
            let key = crossterm::event::KeyCode::Char(character);
            self.send(Event::Key(key.into()));
        }
    }

    pub fn resize(&mut self, width: u16, height: u16) {
        self.send(Event::Resize(Size::new(width, height)));
    }

    pub fn pass(&mut self, seconds: u64) {
        self.now = self.now.plus(Duration::from_secs(seconds));
        self.send(Event::Resize(self.app.size));
    }

    pub fn screen(&self) -> String {
        let buffer = draw(&self.app, Default::default());
        let rows = buffer.area.rows().map(|row| {
            row.positions()
                .map(|at| buffer[at].symbol())
                .collect::<String>()
        });
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        assert!(
            self.screen().contains(text),
            "no {text:?} in\n{}",
            self.screen()
        );
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) {
        assert!(
            !self.screen().contains(text),
            "{text:?} is in\n{}",
            self.screen()
        );
    }

    /// The row under the cursor.
    pub fn cursor(&self) -> String {
        self.screen()
            .lines()
            .find(|row| row.starts_with("│▌"))
            .unwrap_or_default()
            .into()
    }

    /// The votes that reached the source.
    pub fn votes(&self) -> Vec<Vote> {
        let vote = |action: &Action| {
            if let Action::Answer(vote) | Action::Reject(vote) = action {
                Some(vote.clone())
            } else {
                None
            }
        };
        self.world().acts.iter().filter_map(vote).collect()
    }

    pub fn voted_on(&self) -> Vec<String> {
        self.votes().into_iter().map(|vote| vote.gate.0).collect()
    }
}

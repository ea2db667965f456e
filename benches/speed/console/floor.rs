//! The floor: a bare ratatui list over one indexed query, read again whenever the store's bell rings.

use std::path::Path;
use std::process::Command;
use std::sync::mpsc::channel;

use crossterm::event::{Event, KeyCode};
use notify::Watcher;
use ratatui::style::Style;
use ratatui::widgets::{Block, List, ListState};
use rusqlite::{Connection, OpenFlags};

pub fn command(store: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["console", "floor", store]).current_dir(store);
    command
}

pub fn database(store: &Path) -> Connection {
    Connection::open_with_flags(store.join("store.sqlite"), OpenFlags::SQLITE_OPEN_READ_ONLY)
        .unwrap()
}

fn titles(database: &Connection) -> Vec<String> {
    let sql = "SELECT id || '  ' || (state ->> 'title') FROM gates WHERE pending ORDER BY due_at, seq LIMIT 100";
    database
        .prepare_cached(sql)
        .unwrap()
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

pub fn run(store: &Path) {
    let database = database(store);
    let (keys, events) = channel();
    let rings = keys.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| event.kind.is_modify()) {
            let _ = rings.send(None);
        }
    })
    .unwrap();
    watcher
        .watch(&store.join("bell"), notify::RecursiveMode::NonRecursive)
        .unwrap();
    let mut terminal = ratatui::init();
    std::thread::spawn(move || {
        while let Ok(event) = crossterm::event::read()
            && keys.send(Some(event)).is_ok()
        {}
    });
    let (mut rows, mut cursor) = (
        titles(&database),
        ListState::default().with_selected(Some(0)),
    );
    loop {
        let list = List::new(rows.iter().map(String::as_str))
            .block(Block::bordered())
            .highlight_style(Style::new().reversed());
        terminal
            .draw(|frame| frame.render_stateful_widget(list, frame.area(), &mut cursor))
            .unwrap();
        match events.recv().unwrap() {
            None => rows = titles(&database),
            Some(Event::Key(key)) if key.code == KeyCode::Char('j') => cursor.select_next(),
            Some(_) => cursor.select_previous(),
        }
    }
}

//! What keys and pasted text do to a form.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::field::Kind;
use super::{Form, build};

impl Form {
    /// Enter belongs to the field, so confirming takes Ctrl-S.
    pub fn wants_enter(&self) -> bool {
        matches!(self.field(&self.focused()).map(|field| &field.kind), Some(Kind::Text(input)) if input.multiline)
    }

    /// The keys that matter to the focused field.
    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let path = self.focused();
        let own = self.field(&path).and_then(|field| match &field.kind {
            Kind::Choice(_) => Some(("← →", "choose")),
            Kind::Ticks(_) => Some(("← → space", "tick")),
            Kind::Tick(_) => Some(("space", "tick")),
            Kind::Object(_) | Kind::Tuple(_) if field.is_empty() => Some(("space", "include")),
            Kind::Object(_) | Kind::Tuple(_) => Some(("space", "leave out")),
            Kind::Text(_) if self.list_item(&path).is_some() => Some(("ctrl-x", "remove")),
            Kind::Text(_) if !field.is_masked() => Some(("ctrl-e", "editor")),
            _ => None,
        });
        (self.stops().len() > 1)
            .then_some(("tab", "next"))
            .into_iter()
            .chain(own)
            .collect()
    }

    pub fn press(&mut self, key: KeyEvent) {
        let path = self.focused();
        self.focus.clone_from(&path);
        self.notice = None;
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('r') if control => self.toggle_json(),
            KeyCode::Char('x') if control => self.remove_item(&path),
            _ if self.edit(&path, key) => self.note_edit(&path),
            KeyCode::Tab | KeyCode::Down => self.focus_next(self.stops()),
            KeyCode::BackTab | KeyCode::Up => {
                self.focus_next(self.stops().into_iter().rev().collect())
            }
            _ => {}
        }
    }

    /// Into a text field. Among options it is taken as a name, as if typed.
    pub fn paste(&mut self, text: &str) {
        let path = self.focused();
        self.focus.clone_from(&path);
        let Some(field) = self.field_mut(&path) else {
            return;
        };
        match &mut field.kind {
            Kind::Text(input) => input.edit(&field.rules, |editor| editor.insert(text)),
            Kind::Choice(choice) => choice.find(text.trim().into()),
            Kind::Ticks(ticks) => ticks.find(text.trim().into()),
            _ => return,
        }
        self.note_edit(&path);
    }

    /// Moves to the stop after the focused one, going round at the end.
    fn focus_next(&mut self, stops: Vec<Vec<usize>>) {
        let after = stops.iter().skip_while(|stop| **stop != self.focus).nth(1);
        if let Some(next) = after.or(stops.first()) {
            self.move_focus(next.clone());
        }
    }

    /// True if the field took the key.
    fn edit(&mut self, path: &[usize], key: KeyEvent) -> bool {
        let Some(field) = self.field_mut(path) else {
            return false;
        };
        let toggles = matches!(
            key.code,
            KeyCode::Char(' ') | KeyCode::Left | KeyCode::Right
        );
        match (&mut field.kind, key.code) {
            (Kind::Text(input), KeyCode::Enter) => {
                input.edit(&field.rules, |editor| editor.insert("\n"))
            }
            (Kind::Text(input), _) => return input.edit(&field.rules, |editor| editor.press(key)),
            _ if key
                .modifiers
                .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) =>
            {
                return false;
            }
            (Kind::Choice(choice), code) => return choice.press(code),
            (Kind::Ticks(ticks), code) => return ticks.press(code),
            (Kind::Tick(on), _) if toggles => *on = !*on,
            (Kind::Object(_) | Kind::Tuple(_), _) if toggles => {
                field.included = field.included.map(|on| !on)
            }
            (Kind::Add, KeyCode::Char(' ' | '+')) => self.add_item(&path[..path.len() - 1]),
            _ => return false,
        }
        true
    }

    /// The new item takes the place of the row that adds one, and so takes its focus.
    fn add_item(&mut self, list: &[usize]) {
        let Some(list) = self.field_mut(list) else {
            return;
        };
        let item = build::item(list);
        if let Kind::List(items) = &mut list.kind {
            items.insert(items.len() - 1, item);
        }
    }

    /// The path of the innermost list item that `path` is in.
    fn list_item<'a>(&self, path: &'a [usize]) -> Option<&'a [usize]> {
        let is_item = |depth: &usize| {
            let parent = self.field(&path[..*depth]).map(|field| &field.kind);
            matches!(parent, Some(Kind::List(items)) if path[*depth] + 1 < items.len())
        };
        (1..path.len())
            .rev()
            .find(is_item)
            .map(|depth| &path[..=depth])
    }

    fn remove_item(&mut self, path: &[usize]) {
        let Some(item) = self.list_item(path) else {
            return;
        };
        let Some((index, list)) = item.split_last() else {
            return;
        };
        if let Some(Kind::List(items)) = self.field_mut(list).map(|list| &mut list.kind) {
            items.remove(*index);
            for (index, item) in items.iter_mut().enumerate() {
                item.label = build::item_label(index);
            }
        }
        self.focus = item.to_vec();
        self.note_edit(list);
    }
}

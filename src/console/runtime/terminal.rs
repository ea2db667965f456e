//! The terminal itself: taking it, painting on it, lending it out, and always giving it back.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{self, KeyEventKind};
use crossterm::terminal::{self, ClearType};
use crossterm::{cursor, execute, queue, style};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Size;
use tokio::sync::mpsc;

use crate::console::event::{Event, OnTerminal};
use crate::files;
use crate::model::{Code, Refusal, Result, text};

/// Clicks and the wheel, without the reports of every movement that crossterm would also turn on.
const MOUSE: [&str; 2] = ["\x1b[?1000h\x1b[?1006h", "\x1b[?1006l\x1b[?1000l"];
const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";

static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    /// What is on the screen.
    painted: Buffer,
    spare: Buffer,
    mouse: bool,
    title: String,
}

/// The one way back, for exit, error, panic and signals. Safe to call twice.
fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // If the terminal has gone there is nothing to restore.
        let leave = terminal::LeaveAlternateScreen;
        let _ = execute!(
            io::stdout(),
            style::Print(MOUSE[1]),
            event::DisableBracketedPaste,
            style::ResetColor,
            leave,
            cursor::Show,
            style::Print(RESTORE_TITLE)
        );
        let _ = terminal::disable_raw_mode();
    }
}

fn failed(error: io::Error) -> Refusal {
    Refusal::new(
        Code::IoError,
        format!("cannot use the terminal: {error}"),
        "`holdpoint gates` works without one.",
    )
}

impl Terminal {
    pub fn enter(mouse: bool) -> Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            // On any thread: a console with a dead task would show stale rows as if they were live.
            std::process::exit(101);
        }));
        let mut terminal = Self {
            painted: Buffer::default(),
            spare: Buffer::default(),
            mouse,
            title: "holdpoint".into(),
        };
        terminal.resume().map(|()| terminal)
    }

    /// Takes the terminal, again if need be, and has the next frame painted whole.
    pub fn resume(&mut self) -> Result<()> {
        restore();
        self.painted = Buffer::default();
        terminal::enable_raw_mode().map_err(failed)?;
        TAKEN.store(true, Ordering::SeqCst);
        let (mouse, title) = (
            style::Print(if self.mouse { MOUSE[0] } else { "" }),
            terminal::SetTitle(&self.title),
        );
        execute!(
            io::stdout(),
            style::Print(SAVE_TITLE),
            title,
            terminal::EnterAlternateScreen,
            cursor::Hide,
            event::EnableBracketedPaste,
            mouse
        )
        .map_err(failed)
    }

    pub fn size(&self) -> Result<Size> {
        let size =
            rustix::termios::tcgetwinsize(io::stdout()).map_err(|error| failed(error.into()))?;
        Ok(Size::new(size.ws_col, size.ws_row))
    }

    /// Writes only the cells that changed, and nothing at all if none did.
    pub fn paint(&mut self, draw: impl FnOnce(Buffer) -> Buffer) -> io::Result<()> {
        let frame = draw(std::mem::take(&mut self.spare));
        let mut bytes = Vec::new();
        if self.painted.area != frame.area {
            queue!(bytes, terminal::Clear(ClearType::All))?;
            self.painted = Buffer::empty(frame.area);
        }
        let changed = self.painted.diff(&frame);
        if !changed.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changed.into_iter())?;
        }
        self.spare = std::mem::replace(&mut self.painted, frame);
        io::stdout()
            .write_all(&bytes)
            .and_then(|()| io::stdout().flush())
    }

    pub async fn perform(&mut self, effect: OnTerminal) -> Result<Option<Event>> {
        let mut out = io::stdout();
        let written = match effect {
            OnTerminal::Copy(text) => execute!(out, CopyToClipboard::to_clipboard_from(text)),
            OnTerminal::Bell => execute!(out, style::Print('\x07')),
            OnTerminal::Title(title) => {
                self.title = title;
                execute!(out, terminal::SetTitle(&self.title))
            }
            OnTerminal::Desktop(message) => {
                // Terminals know one of these two. A semicolon would end the text in the second.
                let message = text::cut(&text::one_line(&message), 200).replace(';', ",");
                execute!(
                    out,
                    style::Print(format!(
                        "\x1b]9;{message}\x1b\\\x1b]777;notify;holdpoint;{message}\x1b\\"
                    ))
                )
            }
            OnTerminal::Edit(text, extension) => {
                let edited = self
                    .lend(&["VISUAL", "EDITOR"], "vi", &text, extension)
                    .await?;
                return Ok(Some(Event::Edited(
                    edited.and_then(|file| files::read_text(&file)),
                )));
            }
            OnTerminal::Page(plain) => {
                // Cleaned, since a pager may pass escapes through.
                let paged = self
                    .lend(&["PAGER"], "less", &text::clean(&plain.text), ".txt")
                    .await?;
                return Ok(paged.err().map(|refusal| Event::Said(Err(refusal))));
            }
            OnTerminal::Suspend => {
                restore();
                rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)
                    .map_err(|error| failed(error.into()))?;
                return self.resume().map(|()| None);
            }
            OnTerminal::Repaint | OnTerminal::Quit => {
                self.painted = Buffer::default();
                Ok(())
            }
        };
        written.map(|()| None).map_err(failed)
    }

    /// Runs the user's editor or pager on a private file. The outer error is the terminal's, the inner the program's.
    async fn lend(
        &mut self,
        variables: &[&str],
        fallback: &str,
        text: &str,
        extension: &str,
    ) -> Result<Result<tempfile::TempPath>> {
        let program = variables
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .find(|program| !program.trim().is_empty());
        let program = program.unwrap_or_else(|| fallback.into());
        restore();
        let ran = async {
            let mut file = tempfile::Builder::new()
                .prefix("holdpoint-")
                .suffix(extension)
                .tempfile()?;
            file.write_all(text.as_bytes())?;
            // The variable may hold arguments, so the shell reads it; the file is only ever an argument.
            let status = tokio::process::Command::new("/bin/sh")
                .arg("-c")
                .arg(format!("{program} \"$1\""))
                .arg("sh")
                .arg(file.path())
                .status()
                .await?;
            if status.success() {
                Ok(file.into_temp_path())
            } else {
                Err(io::Error::other(status.to_string()))
            }
        };
        let ran = ran.await.map_err(|error: io::Error| {
            Refusal::new(
                Code::IoError,
                format!("`{program}` failed ({error})"),
                format!(
                    "Nothing was changed. Check ${}.",
                    variables[variables.len() - 1]
                ),
            )
        });
        self.resume().map(|()| ran)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// Reads one event, then waits to be told to read on, so that it never competes with an editor for keys.
/// Nothing ever waits for its thread, which may be stuck in a read on a closed terminal.
pub struct Keyboard {
    events: mpsc::Receiver<Event>,
    go: std::sync::mpsc::Sender<()>,
}

impl Keyboard {
    pub fn start() -> Self {
        let ((sender, events), (go, told)) = (mpsc::channel(1), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            while let Ok(read) = event::read() {
                let event = match read {
                    event::Event::Key(key) if key.kind != KeyEventKind::Release => Event::Key(key),
                    event::Event::Paste(text) => Event::Paste(text),
                    event::Event::Mouse(mouse) => Event::Mouse(mouse),
                    event::Event::Resize(width, height) => Event::Resize(Size::new(width, height)),
                    _ => continue,
                };
                if sender.blocking_send(event).is_err() || told.recv().is_err() {
                    break;
                }
            }
        });
        Self { events, go }
    }

    /// `None` at the end of input.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    pub fn read_on(&self) {
        // If the reader has gone, `next` says so.
        let _ = self.go.send(());
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Runs itself again on a pseudo-terminal, where it takes the terminal and panics on another thread.
    #[test]
    fn a_panic_gives_the_terminal_back_before_it_is_reported() {
        if std::env::var_os("HOLDPOINT_TEST_PANIC").is_some() {
            let _terminal = Terminal::enter(true).unwrap();
            std::thread::spawn(|| panic!("on purpose")).join().unwrap();
        }
        let pty = portable_pty::native_pty_system()
            .openpty(portable_pty::PtySize::default())
            .unwrap();
        let cooked = pty.master.get_termios();
        let mut again = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
        again.args(["--nocapture", "a_panic_gives_the_terminal_back"]);
        again.env("HOLDPOINT_TEST_PANIC", "1");
        let mut child = pty.slave.spawn_command(again).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        let _ = pty
            .master
            .try_clone_reader()
            .unwrap()
            .read_to_end(&mut output);
        let output = String::from_utf8_lossy(&output);
        assert_eq!(child.wait().unwrap().exit_code(), 101);
        let at = |text| {
            output
                .find(text)
                .unwrap_or_else(|| panic!("no {text:?} in {output:?}"))
        };
        assert!(at("\x1b[?1049h") < at("\x1b[?1049l") && at("\x1b[?1049l") < at("on purpose"));
        assert_eq!(pty.master.get_termios(), cooked);
    }
}

//! Takes over the terminal, paints on it, and always gives it back.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::terminal::{self, ClearType};
use crossterm::{cursor, event, execute, queue, style};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Size;

use super::tmux;
use crate::model::{Code, Refusal, Result, text};

/// Reports clicks and the wheel. Crossterm's own command would also report every movement.
const ENABLE_MOUSE: &str = "\x1b[?1000h\x1b[?1006h";
const DISABLE_MOUSE: &str = "\x1b[?1006l\x1b[?1000l";
const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";
const MAX_NOTIFICATION_CELLS: usize = 200;

/// Whether the terminal is in the console's mode. It is global so that the panic hook can read it.
static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    /// What is on the screen.
    painted: Buffer,
    /// The frame before that, whose memory the next frame uses.
    spare: Buffer,
    mouse: bool,
    title: String,
}

impl Terminal {
    pub fn enter(mouse: bool) -> Result<Self> {
        install_panic_hook();
        let mut terminal = Self {
            painted: Buffer::default(),
            spare: Buffer::default(),
            mouse,
            title: "holdpoint".into(),
        };
        terminal.resume()?;
        Ok(terminal)
    }

    /// Hands the terminal to another program, until [`Terminal::resume`].
    pub fn release(&self) {
        restore();
    }

    /// Takes the terminal, whatever mode it is in now.
    pub fn resume(&mut self) -> Result<()> {
        restore();
        self.forget_screen();
        terminal::enable_raw_mode().map_err(failed)?;
        TAKEN.store(true, Ordering::SeqCst);
        let enable_mouse = if self.mouse { ENABLE_MOUSE } else { "" };
        execute!(
            io::stdout(),
            style::Print(SAVE_TITLE),
            terminal::SetTitle(&self.title),
            terminal::EnterAlternateScreen,
            cursor::Hide,
            event::EnableBracketedPaste,
            style::Print(enable_mouse)
        )
        .map_err(failed)
    }

    /// Stops the process as Ctrl-Z would, and returns when the shell continues it.
    pub fn suspend(&mut self) -> Result<()> {
        self.release();
        rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)
            .map_err(|error| failed(error.into()))?;
        self.resume()
    }

    /// Has the next frame painted whole.
    pub fn forget_screen(&mut self) {
        self.painted = Buffer::default();
    }

    pub fn size(&self) -> Result<Size> {
        match rustix::termios::tcgetwinsize(io::stdout()) {
            Ok(size) => Ok(Size::new(size.ws_col, size.ws_row)),
            Err(error) => Err(failed(error.into())),
        }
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
        io::stdout().write_all(&bytes)?;
        io::stdout().flush()
    }

    pub async fn copy(&self, text: &str) -> Result<()> {
        if tmux::is_inside() && tmux::copy(text).await {
            return Ok(());
        }
        send(CopyToClipboard::to_clipboard_from(text))
    }

    pub fn ring_bell(&self) -> Result<()> {
        send(style::Print('\x07'))
    }

    pub fn set_title(&mut self, title: String) -> Result<()> {
        self.title = title;
        send(terminal::SetTitle(&self.title))
    }

    /// Sends both OSC 9 and OSC 777, since terminals know one or the other.
    pub fn notify_desktop(&self, message: &str) -> Result<()> {
        let message = text::one_line(message);
        // In OSC 777 a semicolon would end the text.
        let message = text::truncate(&message, MAX_NOTIFICATION_CELLS).replace(';', ",");
        let codes = format!("\x1b]9;{message}\x1b\\\x1b]777;notify;holdpoint;{message}\x1b\\");
        if tmux::is_inside() {
            return send(style::Print(tmux::pass_through(&codes)));
        }
        send(style::Print(codes))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn send(command: impl crossterm::Command) -> Result<()> {
    execute!(io::stdout(), command).map_err(failed)
}

/// Puts the terminal back as it was found. Exit, errors, panics and signals all end up here, and
/// it is safe to call twice.
fn restore() {
    if !TAKEN.swap(false, Ordering::SeqCst) {
        return;
    }
    // These fail only if the terminal has gone, and then there is nothing to restore.
    let _ = execute!(
        io::stdout(),
        style::Print(DISABLE_MOUSE),
        event::DisableBracketedPaste,
        style::ResetColor,
        terminal::LeaveAlternateScreen,
        cursor::Show,
        style::Print(RESTORE_TITLE)
    );
    let _ = terminal::disable_raw_mode();
}

/// A panic on any thread ends the process, because a console with a dead task would show stale
/// rows as if they were live.
fn install_panic_hook() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
        std::process::exit(101);
    }));
}

fn failed(error: io::Error) -> Refusal {
    Refusal::new(
        Code::IoError,
        format!("cannot use the terminal: {error}"),
        "`holdpoint gates` works without one.",
    )
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Runs itself again on a pseudo-terminal, takes that terminal, and panics on another thread.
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

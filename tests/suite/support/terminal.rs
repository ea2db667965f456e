use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{PATIENCE, Project, eventually};

/// The real binary on a real pseudo-terminal.
pub struct Terminal {
    pub child: Box<dyn Child + Send + Sync>,
    pub master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

/// Starts `command` with only the variables that it sets, and `TERM`.
pub fn spawn_on_pty(
    command: &std::process::Command,
    cols: u16,
    rows: u16,
) -> (Box<dyn MasterPty + Send>, Box<dyn Child + Send + Sync>) {
    let pty = native_pty_system()
        .openpty(PtySize {
            rows,
            cols,
            ..PtySize::default()
        })
        .unwrap();
    let mut builder = CommandBuilder::new(command.get_program());
    builder.args(command.get_args());
    builder.cwd(command.get_current_dir().unwrap());
    builder.env_clear();
    builder.env("TERM", "xterm-256color");
    command
        .get_envs()
        .for_each(|(name, value)| builder.env(name, value.unwrap()));
    (pty.master, pty.slave.spawn_command(builder).unwrap())
}

impl Terminal {
    pub fn open(project: &Project, args: &[&str], columns: u16, rows: u16) -> Self {
        Self::running(&project.command(args), columns, rows)
    }

    pub fn running(command: &std::process::Command, cols: u16, rows: u16) -> Self {
        let (master, child) = spawn_on_pty(command, cols, rows);
        let seen = Arc::new(Mutex::new((
            vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
            Vec::new(),
        )));
        let (mut reader, shared) = (master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(read @ 1..) = reader.read(&mut buffer) {
                let mut seen = shared.lock().unwrap();
                seen.0.process(&buffer[..read]);
                seen.1.extend(&buffer[..read]);
            }
        });
        Self {
            child,
            keys: master.take_writer().unwrap(),
            master,
            seen,
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self.keys.flush().unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.seen.lock().unwrap().0.screen().clone()
    }

    /// Every byte written so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn until(&self, done: impl Fn(&vt100::Screen) -> bool) {
        let began = Instant::now();
        while !done(&self.screen()) {
            assert!(
                began.elapsed() < PATIENCE,
                "the screen stayed:\n{}",
                self.screen().contents()
            );
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        self.until(|screen| screen.contents().contains(text));
    }

    pub fn exit_status(&mut self) -> u32 {
        eventually("the program to exit", || self.child.try_wait().unwrap()).exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = self.child.kill();
        }
    }
}

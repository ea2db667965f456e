use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

/// A scratch project with a home folder of its own. Commands get no variable of ours but PATH.
#[derive(Clone)]
pub struct Project {
    root: Arc<TempDir>,
    folder: &'static str,
    flags: Vec<String>,
    env: Vec<(String, String)>,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A process that ends with the test.
pub struct Background(pub Option<Child>);

impl Project {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().join("home").display().to_string();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", home),
            ("TZ", "UTC".into()),
            ("HOLDPOINT_USER", "alice".into()),
        ];
        let project = Self {
            root: Arc::new(root),
            folder: "project",
            flags: Vec::new(),
            env: env.map(|(name, value)| (name.into(), value)).into(),
        };
        // Marks the project, so that no store above it is ever found.
        project.write("holdpoint.toml", "");
        project
    }

    /// The same project, with these flags on every command.
    pub fn with_flags(&self, flags: &[&str]) -> Self {
        let mut project = self.clone();
        project
            .flags
            .extend(flags.iter().map(|flag| flag.to_string()));
        project
    }

    pub fn with_env(&self, name: &str, value: &str) -> Self {
        let mut project = self.clone();
        project.env.push((name.into(), value.into()));
        project
    }

    pub fn by(&self, name: &str) -> Self {
        self.with_env("HOLDPOINT_USER", name)
    }

    pub fn dir(&self) -> PathBuf {
        self.root.path().join(self.folder)
    }

    /// The same user, in the folder of this name beside the project.
    pub fn beside(&self, folder: &'static str) -> Self {
        Self {
            folder,
            ..self.clone()
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(&self.path(name), content.as_ref());
    }

    /// Empty if the file is not there.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// A file in the user's own config folder.
    pub fn config_path(&self, name: &str) -> PathBuf {
        self.root.path().join("home/.config/holdpoint").join(name)
    }

    pub fn write_config(&self, name: &str, content: &str) {
        write(&self.config_path(name), content.as_bytes());
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_holdpoint"));
        command
            .args(&self.flags)
            .args(args)
            .current_dir(self.dir())
            .env_clear()
            .envs(self.env.iter().cloned());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn spawn(&self, args: &[&str]) -> Background {
        Background(Some(self.command(args).spawn().unwrap()))
    }

    /// What a command that must not be refused prints with --json.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let ran = self.run(&[&["--json"], args].concat());
        assert!(
            matches!(ran.status, 0 | 3 | 4),
            "{args:?} exited {}: {}{}",
            ran.status,
            ran.stdout,
            ran.stderr
        );
        ran.json()
    }

    /// The error of a command that must be refused with `code`.
    #[track_caller]
    pub fn refused(&self, code: &str, args: &[&str]) -> Value {
        let ran = self.run(&[&["--json"], args].concat());
        let error = ran.json()["error"].take();
        assert_eq!(
            (ran.status, error["code"].as_str()),
            (1, Some(code)),
            "{args:?}: {}{}",
            ran.stdout,
            ran.stderr
        );
        assert!(
            error["hint"].as_str().is_some_and(|hint| !hint.is_empty()),
            "{error}"
        );
        error
    }

    /// Writes `flow.yaml`, and runs it until it stops.
    #[track_caller]
    pub fn start(&self, workflow: &str) -> Value {
        self.write("flow.yaml", workflow);
        self.json(&["run", "flow.yaml"])
    }

    /// The run, once `done` holds of it.
    #[track_caller]
    pub fn run_when(&self, id: &str, done: impl Fn(&Value) -> bool) -> Value {
        super::eventually("the run to move", || {
            Some(self.json(&["show", id])).filter(&done)
        })
    }
}

fn write(path: &Path, content: &[u8]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }
}

impl Background {
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(
            rustix::process::Pid::from_child(self.0.as_ref().unwrap()),
            signal,
        )
        .unwrap();
    }

    pub fn finish(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

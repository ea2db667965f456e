//! The real Codex CLI and Gemini CLI, with a scripted model and no network.
//!
//! `scripts/test-assistants` runs these tests. `tests/assistants/run.sh` lists the scenes and options.

/// Makes two tests of each function that takes an [`Assistant`].
macro_rules! with_each_assistant {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::real_assistants::Assistant;

            #[test]
            #[ignore = "needs the real Codex CLI; run scripts/test-assistants"]
            fn codex() {
                super::$test(Assistant::Codex);
            }

            #[test]
            #[ignore = "needs the real Gemini CLI; run scripts/test-assistants"]
            fn gemini() {
                super::$test(Assistant::Gemini);
            }
        }
    )+};
}

mod hooks;
mod mcp;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::net::{free_port, test_cache};
use crate::support::{Project, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Assistant {
    Codex,
    Gemini,
}

impl Assistant {
    fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }
}

/// One run of an assistant, in the background. It ends with the test.
struct Scene {
    dir: TempDir,
    harness: Child,
}

impl Scene {
    /// The assistant gets the project's `HOLDPOINT_*` variables, and has `holdpoint` on its PATH.
    /// Its home and working folder are its own, so it must be told where the project's store is.
    fn start(
        project: &Project,
        assistant: Assistant,
        scene: &str,
        options: &[(&str, &str)],
    ) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let log = File::create(dir.path().join("run.log")).unwrap();
        let holdpoint = project.command(&[]);
        let project_env = holdpoint.get_envs();
        let programs = Path::new(holdpoint.get_program()).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/assistants/run.sh");
        let harness = Command::new(script)
            .arg(dir.path())
            .args([&free_port().to_string(), assistant.name(), scene])
            .env_clear()
            .envs(project_env.filter_map(|(name, value)| Some((name, value?))))
            .env("PATH", path)
            .env("HOLDPOINT_TEST_CACHE", test_cache())
            .envs(options.iter().copied())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        Self { dir, harness }
    }

    /// Waits for something that the assistant should bring about. Fails if it ends without that.
    #[track_caller]
    fn until<T>(&mut self, what: &str, mut look: impl FnMut(&Self) -> Option<T>) -> T {
        eventually(what, || {
            let has_ended = self.harness.try_wait().unwrap().is_some();
            let found = look(self);
            assert!(found.is_some() || !has_ended, "it ended before {what}");
            found
        })
    }

    /// Waits for the assistant to end its turn and exit cleanly.
    #[track_caller]
    fn finish(&mut self) {
        let status = eventually("the assistant to end", || self.harness.try_wait().unwrap());
        assert!(status.success(), "the assistant ended with {status}");
    }

    /// What its own interface shows, in a scene with `UI=1`.
    fn screen(&self) -> String {
        let mut tmux = Command::new("tmux");
        tmux.arg("-S")
            .arg(self.path("tmux"))
            .args(["capture-pane", "-p"]);
        String::from_utf8_lossy(&tmux.output().unwrap().stdout).into_owned()
    }

    /// Kills its launcher and the program under that, and leaves any hook alive.
    fn kill_assistant(&self) {
        let launcher = self.read("out/agent.pid").trim().to_owned();
        let children =
            std::fs::read_to_string(format!("/proc/{launcher}/task/{launcher}/children"));
        for pid in children
            .unwrap()
            .split_whitespace()
            .chain([launcher.as_str()])
        {
            let _ = kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL);
        }
    }

    /// The tool results that the model has been given.
    fn told(&self) -> String {
        self.read("out/told.txt")
    }

    /// A path under `work/`, where the assistant works, or under `home/` or `out/`.
    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Empty if the file is not there.
    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if let Ok(None) = self.harness.try_wait() {
            // On SIGTERM the harness ends all that it started, which SIGKILL would leave behind.
            let _ = kill_process(Pid::from_child(&self.harness), Signal::TERM);
            let _ = self.harness.wait();
        }
        if std::thread::panicking() {
            for name in ["run.log", "out/agent.log", "out/told.txt"] {
                eprintln!("--- {name}\n{}", self.read(name));
            }
        }
    }
}

//! Fetches a step's secrets as it begins. They live only in the driver's memory.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::process::{self, Job, Owner};
use crate::files;
use crate::machine::Ending;
use crate::workflow::SecretSource;

const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_BYTES: usize = 64 << 10;

/// Where secrets are fetched from: a run's folder.
pub struct Fetcher<'a> {
    pub dir: &'a Path,
    pub owner: &'a dyn Owner,
    pub is_wanted: &'a dyn Fn() -> bool,
}

impl Fetcher<'_> {
    /// Each secret's name and value. The error names the first that could not be had.
    pub fn fetch_all(
        &self,
        sources: Vec<(String, SecretSource)>,
    ) -> Result<Vec<(String, String)>, String> {
        let mut secrets = Vec::new();
        for (name, source) in sources {
            let value = self
                .fetch(&source)
                .map_err(|why| format!("the secret {name} cannot be fetched: {why}"))?;
            secrets.push((name, value));
        }
        Ok(secrets)
    }

    fn fetch(&self, source: &SecretSource) -> Result<String, String> {
        let text = match source {
            SecretSource::Command(program) => self
                .run(&program.argv(None))
                .map_err(|why| format!("`{program}` {why}"))?,
            // The error for a value that is not text would quote it.
            SecretSource::Env(name) => std::env::var(name)
                .map_err(|_| format!("{name} is not set for whoever moved the run"))?,
            SecretSource::File(path) => self.read(path)?,
        };
        let secret = text
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n']);
        if secret.is_empty() {
            return Err("it is empty".into());
        }
        if secret.len() > MOST_BYTES || secret.contains('\0') {
            return Err("it must be text of at most 64 KiB".into());
        }
        Ok(secret.into())
    }

    fn read(&self, path: &str) -> Result<String, String> {
        let path = self.dir.join(files::in_home(path));
        // Opening a pipe would wait for ever.
        if !path.is_file() {
            return Err(format!("there is no file {}", path.display()));
        }
        files::read_text(&path).map_err(|refusal| refusal.message)
    }

    /// What the command prints on stderr is dropped, since nobody knows yet what to hide in it.
    fn run(&self, argv: &[String]) -> Result<String, String> {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(self.dir);
        let job = Job {
            timeout: Some(TIMEOUT),
            ..Job::new(command)
        };
        match process::run(job, self.owner, |_, _| {}, self.is_wanted) {
            Ending::Exited(status, stdout) if status.success() => {
                String::from_utf8(stdout).map_err(|_| "printed something that is not text".into())
            }
            Ending::Exited(status, _) => {
                Err(format!("failed ({status}); run it by hand to see why"))
            }
            Ending::CouldNotStart(error) => Err(format!("could not start: {error}")),
            Ending::TimedOut => Err("took more than a minute".into()),
            Ending::TooMuchOutput => Err("printed too much".into()),
            Ending::Stopped => Err("was stopped".into()),
        }
    }
}

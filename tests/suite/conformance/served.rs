//! Outages and long lists, on holdpoint's own store and server.

use std::io::{BufRead, BufReader};

use serde_json::Value;

use super::outages::check_outages;
use super::paging::{LONG_LIST, every_waiting_run};
use super::rig::{NetworkRig, Rig};
use crate::support::{Background, Project, run_id, text};

struct Served {
    url: String,
    token: String,
    laptop: Project,
    _host: Project,
    _server: Background,
}

fn laptop(url: &str, token: &str) -> Project {
    let source = format!("holdpoint={url},token_env=TOKEN");
    let project = Project::new().with_env("TOKEN", token);
    project.with_flags(&["--source", &source])
}

impl Served {
    fn new(host: Project) -> Self {
        let token = text(&host.json(&["token", "add", "alice"])["token"]).to_owned();
        let mut server = host.spawn(&["--json", "serve", "--listen", "127.0.0.1:0"]);
        let stdout = server.0.as_mut().unwrap().stdout.as_mut().unwrap();
        let line = BufReader::new(stdout).lines().next().unwrap().unwrap();
        let url = text(&serde_json::from_str::<Value>(&line).unwrap()["url"]).to_owned();
        Self {
            laptop: laptop(&url, &token),
            url,
            token,
            _host: host,
            _server: server,
        }
    }
}

impl Rig for Served {
    fn project(&self) -> &Project {
        &self.laptop
    }

    fn start(&self) -> String {
        run_id(&self.laptop.json(&["run", "review"])).into()
    }
}

impl NetworkRig for Served {
    const ANSWER_REQUEST: &str = "/answer";
    const TAKES_REPEATS: bool = true;

    fn url(&self) -> &str {
        &self.url
    }

    fn project_at(&self, url: &str) -> Project {
        laptop(url, &self.token)
    }
}

#[test]
fn a_server_conforms_through_outages() {
    let host = Project::new();
    host.write("review.yaml", "steps: [{id: review, gate: approval}]");
    check_outages(&Served::new(host));
}

#[test]
fn a_store_and_its_server_conform_with_a_long_list() {
    let host = Project::new();
    holdpoint::fill(&host.path(".holdpoint"), LONG_LIST, LONG_LIST, |_| {}).unwrap();
    let local = every_waiting_run(&host);
    assert_eq!(local.len(), LONG_LIST);
    assert_eq!(every_waiting_run(&Served::new(host).laptop), local);
}

//! Tests which requests polling makes, on a server of fixed replies. No command shows that.

use std::sync::Arc;

use axum::http::Uri;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::config::SourceSpec;
use crate::model::{Actor, Who};
use crate::source::{Source, connect};

struct Stub {
    url: String,
    /// By path.
    replies: watch::Sender<Value>,
    requests: watch::Sender<Vec<String>>,
}

impl Stub {
    async fn serve(replies: Value) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let stub = Self {
            url,
            replies: watch::Sender::new(replies),
            requests: watch::Sender::default(),
        };
        let replies = stub.replies.clone();
        let requests = stub.requests.clone();
        let reply = async move |uri: Uri| {
            requests.send_modify(|requests| requests.push(uri.path().into()));
            Json(replies.borrow()[uri.path()].clone())
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(reply)).into_future());
        stub
    }

    fn connect(&self, kind: &str, options: &str) -> Arc<dyn Source> {
        let spec = SourceSpec::parse(&format!("{kind}={}{options}", self.url)).unwrap();
        let project =
            crate::engine::Engine::new(crate::store::Store::at("/nowhere".into(), true)).unwrap();
        connect(&spec, &Who::new("alice", Actor::Person), &project).unwrap()
    }

    fn set(&self, path: &str, reply: Value) {
        self.replies.send_modify(|replies| replies[path] = reply);
    }

    /// The task ends with the first change from now.
    async fn wait_for_change(&self, source: Arc<dyn Source>) -> JoinHandle<()> {
        let cursor = source.changes(None).await.unwrap().cursor;
        tokio::spawn(async move { drop(source.changes(Some(&cursor)).await.unwrap()) })
    }

    async fn next_requests(&self, count: usize) -> Vec<String> {
        let from = self.requests.borrow().len();
        let mut requests = self.requests.subscribe();
        let enough = requests.wait_for(|requests| requests.len() >= from + count);
        let requests = tokio::time::timeout(std::time::Duration::from_secs(90), enough)
            .await
            .unwrap()
            .unwrap();
        requests[from..from + count].to_vec()
    }
}

async fn swarmkit() -> Stub {
    let replies = json!({
        "/audit": [{"event_id": "1"}], "/jobs": [], "/jobs/history": [], "/review/all": [],
        "/whoami": {"client_id": "alice"}, "/fleet/state": {"artifacts": {}},
    });
    Stub::serve(replies).await
}

#[tokio::test]
async fn idle_it_asks_only_for_the_newest_event_and_returns_on_a_new_one() {
    let server = swarmkit().await;
    let waiting = server.wait_for_change(server.connect("swarmkit", "")).await;
    assert_eq!(server.next_requests(2).await, ["/audit", "/audit"]);
    assert!(!waiting.is_finished());
    server.set("/audit", json!([{"event_id": "2"}]));
    waiting.await.unwrap();
}

#[tokio::test]
async fn the_end_of_a_job_is_noticed_although_no_event_marks_it() {
    let server = swarmkit().await;
    let job = |status| json!({"job_id": "j", "status": status, "topology": "t", "created_at": "2026-01-01T00:00Z"});
    server.set("/jobs", json!([job("running")]));
    server.set("/jobs/j", job("running"));
    let waiting = server.wait_for_change(server.connect("swarmkit", "")).await;
    server.next_requests(3).await;
    assert!(!waiting.is_finished());
    server.set("/jobs/j", job("completed"));
    waiting.await.unwrap();
}

#[tokio::test]
async fn a_write_in_the_workspace_sets_off_a_whole_reading() {
    let server = swarmkit().await;
    let dir = tempfile::tempdir().unwrap();
    let reviews = dir.path().join(".swarmkit/reviews");
    std::fs::create_dir_all(&reviews).unwrap();
    let source = server.connect("swarmkit", &format!(",workspace={}", dir.path().display()));
    let waiting = server.wait_for_change(Arc::clone(&source)).await;
    source.gates(None).await.unwrap();
    let item =
        json!({"id": "i", "kind": "other", "status": "pending", "timestamp": "2026-01-01T00:00Z"});
    server.set("/review/all", json!([item]));
    std::fs::write(reviews.join("i.json"), "{}").unwrap();
    waiting.await.unwrap();
    assert_eq!(source.gates(None).await.unwrap().len(), 1);
}

#[tokio::test]
async fn polling_returns_only_once_the_list_has_changed() {
    let list = |total| json!({"result": {"runs": [], "total": total}});
    let server = Stub::serve(json!({"/rpc": list(0)})).await;
    let waiting = server.wait_for_change(server.connect("wf", "")).await;
    server.next_requests(2).await;
    assert!(!waiting.is_finished());
    server.set("/rpc", list(1));
    waiting.await.unwrap();
}

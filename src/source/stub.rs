//! A server of fixed replies, to test `changes`, which no command shows by itself.

use std::sync::Arc;

use axum::http::Uri;
use axum::{Json, Router};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Source, connect};
use crate::config::SourceSpec;
use crate::model::{Actor, Who};

pub struct Stub {
    url: String,
    /// By path.
    replies: watch::Sender<Value>,
    requests: watch::Sender<Vec<String>>,
}

impl Stub {
    pub async fn serve(replies: Value) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let stub = Self {
            url,
            replies: watch::Sender::new(replies),
            requests: watch::Sender::default(),
        };
        let (replies, requests) = (stub.replies.clone(), stub.requests.clone());
        let reply = async move |uri: Uri| {
            requests.send_modify(|requests| requests.push(uri.path().into()));
            Json(replies.borrow()[uri.path()].clone())
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(reply)).into_future());
        stub
    }

    pub fn connect(&self, kind: &str, options: &str) -> Arc<dyn Source> {
        let spec = SourceSpec::parse(&format!("{kind}={}{options}", self.url)).unwrap();
        connect(&spec, &Who::new("alice", Actor::Person)).unwrap()
    }

    pub fn set(&self, path: &str, reply: Value) {
        self.replies.send_modify(|replies| replies[path] = reply);
    }

    /// The task ends with the first change from now.
    pub async fn wait_for_change(&self, source: Arc<dyn Source>) -> JoinHandle<()> {
        let cursor = source.changes(None).await.unwrap().cursor;
        tokio::spawn(async move { drop(source.changes(Some(&cursor)).await.unwrap()) })
    }

    pub async fn next_requests(&self, count: usize) -> Vec<String> {
        let (from, mut requests) = (self.requests.borrow().len(), self.requests.subscribe());
        let enough = requests.wait_for(|requests| requests.len() >= from + count);
        let requests = tokio::time::timeout(std::time::Duration::from_secs(90), enough)
            .await
            .unwrap()
            .unwrap();
        requests[from..from + count].to_vec()
    }
}

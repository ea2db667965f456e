//! What a handler is given about its request, apart from the query and the body.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;

use super::caller::Caller;
use super::state::Server;
use crate::model::permissions::Scope;
use crate::model::{Result, RunId};
use crate::source::Local;

/// One request from a verified caller.
pub struct Call {
    pub server: Arc<Server>,
    pub caller: Caller,
    /// The store, as the caller sees it.
    pub source: Local,
    /// The variable part of the path. Empty if the path has none.
    pub id: String,
    /// The method, URI and headers.
    pub head: Parts,
}

impl Call {
    /// `None` if the request's token is missing, unknown or revoked.
    pub async fn authenticate(server: Arc<Server>, mut head: Parts) -> Result<Option<Self>> {
        let Some(caller) = Caller::identify(&server.local, &head.headers).await? else {
            return Ok(None);
        };
        let id = match Path::<String>::from_request_parts(&mut head, &()).await {
            Ok(Path(id)) => id,
            Err(_) => String::new(),
        };
        let source = server.local.for_caller(caller.who.clone());
        Ok(Some(Self {
            server,
            caller,
            source,
            id,
            head,
        }))
    }

    pub fn header(&self, name: &str) -> Option<String> {
        let value = self.head.headers.get(name)?;
        Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
    }

    /// Whether the caller has opted in to what this header names.
    pub fn opts_in(&self, header: &str) -> bool {
        self.header(header).as_deref() == Some("true")
    }

    /// Refuses a token that only asks any run but its own, without saying whether that run exists.
    pub async fn check_may_see(&self, run: &RunId) -> Result<()> {
        if self
            .caller
            .visible_runs(&self.source, vec![run.clone()])
            .await?
            .is_empty()
        {
            self.caller.permissions.check_scope(Scope::Read)?;
        }
        Ok(())
    }

    pub fn run_id(&self) -> RunId {
        RunId(self.id.clone())
    }
}

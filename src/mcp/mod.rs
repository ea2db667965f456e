//! The door for assistants: an MCP server on stdin and stdout.

mod brief;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;
use tokio::sync::OnceCell;

use self::tools::Tools;
use crate::model::permissions::UNNAMED_ASSISTANT;
use crate::model::{Code, Refusal, Result, text};
use crate::source::Source;

const INSTRUCTIONS: &str = "holdpoint runs workflows that stop at gates. You may answer input and agent gates. \
                            Approval gates, and gates with a policy, wait for a person: tell the user and go on.";
const NAME_BYTES: usize = 60;

/// Makes the source, as seen by the assistant with this name.
pub type Connect = Box<dyn Fn(&str) -> Result<Arc<dyn Source>> + Send + Sync>;

pub struct Settings {
    /// Local workflow files must be inside it.
    pub project: PathBuf,
    pub cwd: PathBuf,
    pub read_only: bool,
}

struct Server {
    settings: Settings,
    connect: Connect,
    source: OnceCell<Arc<dyn Source>>,
}

/// Returns when the client closes stdin.
pub async fn serve(settings: Settings, connect: Connect) -> Result<()> {
    let broken = |why: &dyn std::fmt::Display| {
        let message = format!(
            "the MCP session failed: {}",
            text::cut(&why.to_string(), 200)
        );
        Refusal::new(
            Code::IoError,
            message,
            "`holdpoint mcp` is for an assistant to start, as a stdio server.",
        )
    };
    match (Server {
        settings,
        connect,
        source: OnceCell::new(),
    })
    .serve(rmcp::transport::stdio())
    .await
    {
        Ok(session) => session
            .waiting()
            .await
            .map(drop)
            .map_err(|error| broken(&error)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(broken(&error)),
    }
}

impl Server {
    fn source_for(&self, client: Option<Implementation>) -> Result<Arc<dyn Source>> {
        let name = client
            .map(|client| client.name.replace(text::is_unsafe, ""))
            .unwrap_or_default();
        let name = Some(text::head(name.trim(), NAME_BYTES)).filter(|name| !name.is_empty());
        (self.connect)(name.unwrap_or(UNNAMED_ASSISTANT))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("holdpoint", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = tools::list().map_err(|why| ErrorData::internal_error(why, None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request
            .name
            .parse()
            .map_err(|why: String| ErrorData::invalid_params(why, None))?;
        let reply = async {
            let source = self
                .source
                .get_or_try_init(|| async { self.source_for(context.client_info()) })
                .await?;
            Tools {
                source,
                settings: &self.settings,
            }
            .call(tool, request.arguments.unwrap_or_default().into())
            .await
        };
        // Text alone: sent as structured content too, it would fill the model's context twice.
        Ok(CallToolResponse::Complete(match reply.await {
            Ok(reply) => CallToolResult::success(vec![ContentBlock::text(reply.to_string())]),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(
                json!({"error": refusal}).to_string(),
            )]),
        }))
    }
}

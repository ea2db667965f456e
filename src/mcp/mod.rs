//! The door for assistants: an MCP server on stdin and stdout.

mod compact;
mod schema;
mod tools;

use std::fmt::Display;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::schema::ToolName;
pub use self::tools::Settings;
use self::tools::Tools;
use crate::model::permissions::UNNAMED_ASSISTANT;
use crate::model::{Code, Refusal, Result, text};
use crate::source::Source;

const INSTRUCTIONS: &str = "holdpoint runs workflows that stop at gates. \
                            You may answer input and agent gates. \
                            Approval gates, and gates with a policy, wait for a person: \
                            tell the user and go on. \
                            To get a person's decision on a question of your own, use ask_person.";
const READ_ONLY_INSTRUCTIONS: &str = "holdpoint runs workflows that stop at gates. \
                                      Here you can only read workflows, runs and traces. \
                                      If a run waits at a gate, tell the user.";
const NAME_BYTES: usize = 60;

/// Makes the source, as seen by the assistant with this name.
pub type Connect = Box<dyn Fn(&str) -> Result<Arc<dyn Source>> + Send + Sync>;

struct Server {
    settings: Settings,
    connect: Connect,
    /// Made on the first call of a tool, by when the client has given its name.
    source: OnceCell<Arc<dyn Source>>,
}

/// Returns when the client closes stdin.
pub async fn serve(settings: Settings, connect: Connect) -> Result<()> {
    let server = Server {
        settings,
        connect,
        source: OnceCell::new(),
    };
    let session = match server.serve(rmcp::transport::stdio()).await {
        Ok(session) => session,
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        Err(error) => return Err(session_failed(error)),
    };
    session.waiting().await.map_err(session_failed)?;
    Ok(())
}

fn session_failed(error: impl Display) -> Refusal {
    let error = error.to_string();
    let message = format!("the MCP session failed: {}", text::truncate(&error, 200));
    let hint = "`holdpoint mcp` is for an assistant to start, as a stdio server.";
    Refusal::new(Code::IoError, message, hint)
}

impl Server {
    async fn call(
        &self,
        client: Option<Implementation>,
        tool: ToolName,
        arguments: Value,
    ) -> Result<Value> {
        let connect = async || (self.connect)(&assistant_name(client));
        let tools = Tools {
            source: self.source.get_or_try_init(connect).await?,
            settings: &self.settings,
        };
        tools.call(tool, arguments).await
    }
}

/// The name that the client gave, made short and safe to show.
fn assistant_name(client: Option<Implementation>) -> String {
    let given = client.map(|client| client.name).unwrap_or_default();
    let safe = given.replace(text::is_unsafe, "");
    match text::head(safe.trim(), NAME_BYTES) {
        "" => UNNAMED_ASSISTANT.into(),
        name => name.into(),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let instructions = if self.settings.read_only {
            READ_ONLY_INSTRUCTIONS
        } else {
            INSTRUCTIONS
        };
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("holdpoint", env!("CARGO_PKG_VERSION")))
            .with_instructions(instructions)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = schema::tools(self.settings.read_only)?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name.parse::<ToolName>();
        let tool = tool.map_err(|why| ErrorData::invalid_params(why, None))?;
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let result = match self.call(context.client_info(), tool, arguments).await {
            Ok(reply) => CallToolResult::success(as_text(&reply)),
            Err(refusal) => CallToolResult::error(as_text(&json!({"error": refusal}))),
        };
        Ok(CallToolResponse::Complete(result))
    }
}

/// A reply is sent only as text. A structured copy as well would fill the model's context twice.
fn as_text(reply: &Value) -> Vec<ContentBlock> {
    vec![ContentBlock::text(reply.to_string())]
}

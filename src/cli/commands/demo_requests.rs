//! The demo's permission requests. They are invented, so no assistant waits for their answers.

use std::path::Path;

use serde_json::{Value, json};

use crate::model::tool_call::DIFF_ARTIFACT;
use crate::model::{
    Actor, Ask, AskedFile, ChunkKind, Passage, PermissionRequest, Refusal, Result, Who, text,
};
use crate::source::{Local, NativeSource};

const OLD_CODE: &str =
    "fn retry_delay(attempt: u32) -> Duration {\n    Duration::from_secs(1)\n}\n";
const NEW_CODE: &str = "fn retry_delay(attempt: u32) -> Duration {\n    let seconds = 1 << attempt.min(5);\n    Duration::from_secs(seconds)\n}\n";

/// `folder` is the demo's own, where a diff can be written.
pub async fn open(local: &Local, me: &str, folder: &Path) -> Result<()> {
    let command = "cargo test -p checkout --features postgres";
    let input = json!({"command": command, "description": "The tests need the network"});
    let conversation = [
        (
            ChunkKind::Prompt,
            "The checkout total is a cent out on some orders. Find out why.",
        ),
        (ChunkKind::ToolCall, "Bash rg -n 'round' crates/checkout"),
        (
            ChunkKind::Text,
            "`total()` rounds **each line** and then adds them up. It now rounds once, at the end.\n\nI will run the tests against Postgres.",
        ),
    ];
    let ask = request(command, "Bash", "shop", input);
    open_one(local, me, "codex", ask, &conversation).await?;

    let diff = format!(
        "--- a/src/retry.rs\n+++ b/src/retry.rs\n{}",
        text::diff(OLD_CODE, NEW_CODE)
    );
    std::fs::write(folder.join(DIFF_ARTIFACT), diff)
        .map_err(|error| Refusal::io("write the demo's diff", &error))?;
    let input = json!({"file_path": "/srv/billing/src/retry.rs", "old_string": OLD_CODE, "new_string": NEW_CODE});
    let mut ask = request("Edit src/retry.rs", "Edit", "billing", input);
    ask.dir = folder.into();
    ask.artifacts.push(AskedFile {
        name: DIFF_ARTIFACT.into(),
        piped: None,
    });
    let conversation = [
        (
            ChunkKind::Prompt,
            "We hammer the bank when it is down. Back off.",
        ),
        (
            ChunkKind::Text,
            "I will double the delay with each attempt, up to 32 seconds.",
        ),
    ];
    open_one(local, me, "claude", ask, &conversation).await
}

fn request(title: &str, tool: &str, project: &str, input: Value) -> Ask {
    let request = PermissionRequest {
        tool: tool.into(),
        cwd: format!("/srv/{project}"),
        project: format!("/srv/{project}"),
        conversation: format!("{project}-1"),
        ..PermissionRequest::default()
    };
    Ask {
        title: title.into(),
        with: Some(input),
        request: Some(request),
        ..Ask::default()
    }
}

async fn open_one(
    local: &Local,
    me: &str,
    assistant: &str,
    ask: Ask,
    conversation: &[(ChunkKind, &str)],
) -> Result<()> {
    let assistant = local.for_caller(Who {
        assistant: Some(assistant.into()),
        ..Who::new(me, Actor::Assistant)
    });
    let run = assistant.ask(ask).await?;
    let passage = |(kind, text): &(ChunkKind, &str)| Passage {
        kind: *kind,
        text: text.to_string(),
    };
    assistant
        .add_to_transcript(&run.run_id, conversation.iter().map(passage).collect())
        .await
}

//! The least of an MCP client: JSON-RPC, a message a line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{Background, Project, text};

pub struct Client {
    stdin: ChildStdin,
    stdout: Lines<BufReader<ChildStdout>>,
    server: Background,
    sent: u64,
    pub instructions: String,
}

impl Client {
    pub fn start(project: &Project, name: &str) -> Self {
        let mut child = project
            .command(&["mcp"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdin, stdout) = (
            child.stdin.take().unwrap(),
            BufReader::new(child.stdout.take().unwrap()).lines(),
        );
        let mut client = Self {
            stdin,
            stdout,
            server: Background(Some(child)),
            sent: 0,
            instructions: String::new(),
        };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": name, "version": "1"}});
        let greeting = &client.request("initialize", hello)["result"];
        assert_eq!(greeting["serverInfo"]["name"], "holdpoint");
        client.instructions = text(&greeting["instructions"]).into();
        writeln!(
            client.stdin,
            "{}",
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
        )
        .unwrap();
        client
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let line = json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params})
            .to_string();
        writeln!(self.stdin, "{line}").unwrap();
        let reply: Value = serde_json::from_str(&self.stdout.next().unwrap().unwrap()).unwrap();
        assert_eq!(reply["id"], self.sent);
        reply
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        let tools = listed["result"]["tools"].as_array().unwrap();
        tools
            .iter()
            .map(|tool| text(&tool["name"]).into())
            .collect()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.result(tool, arguments, false)
    }

    /// The message of a call that must be refused with `code`.
    #[track_caller]
    pub fn refused(&mut self, code: &str, tool: &str, arguments: Value) -> String {
        let reply = self.result(tool, arguments, true);
        assert_eq!(reply["error"]["code"], code, "{reply}");
        text(&reply["error"]["message"]).into()
    }

    /// Closes stdin, and returns the server's exit status.
    pub fn leave(self) -> i32 {
        drop(self.stdin);
        self.server.finish().status
    }

    #[track_caller]
    fn result(&mut self, tool: &str, arguments: Value, is_error: bool) -> Value {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], is_error, "{reply}");
        serde_json::from_str(text(&reply["result"]["content"][0]["text"])).unwrap()
    }
}

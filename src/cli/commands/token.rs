//! `holdpoint token`: add, list and revoke the tokens that `serve` accepts.

use std::time::Duration;

use serde_json::json;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{layout, output};
use crate::model::permissions::Scope;
use crate::model::{Result, Time, time};
use crate::store::team::Token;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token for a person, and print it this once
    Add {
        /// The name that its holder acts under, as in [roles]
        #[arg(value_name = "NAME")]
        person: String,
        /// read, decide, start, operate, assistant or ask; repeatable. All but `ask` include reading
        #[arg(
            long = "scope",
            value_name = "SCOPE",
            value_delimiter = ',',
            default_value = "read,decide,start,operate"
        )]
        scopes: Vec<Scope>,
        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
        expires: Option<Duration>,
    },
    /// List tokens, without their secrets
    List,
    /// Revoke one token by its id, or all of a person's by their name
    Revoke {
        #[arg(value_name = "ID|NAME")]
        which: String,
    },
}

pub fn run(context: &Context, command: Command) -> Result<Exit> {
    context.check_local_only("token")?;
    let store = &context.local.engine.store;
    match command {
        Command::Add {
            person,
            scopes,
            expires,
        } => {
            let (token, secret) = store.write(|tx| tx.add_token(&person, scopes, expires))?;
            print_new_token(context, &token, &secret);
        }
        Command::List => {
            let tokens = store.read(|tx| tx.tokens())?;
            print_tokens(context, &tokens);
        }
        Command::Revoke { which } => {
            let revoked = store.write(|tx| tx.revoke_tokens(&which))?;
            print_tokens(context, &revoked);
        }
    }
    Ok(Exit::Done)
}

fn print_new_token(context: &Context, token: &Token, secret: &str) {
    if context.flags.json {
        output::json(&json!({
            "token": secret,
            "id": token.id,
            "name": token.name,
            "scopes": token.scopes,
            "expires_at": token.expires_at,
        }));
    } else {
        let name = &token.name;
        let scopes = scope_list(token);
        output::note(&format!(
            "A token for {name} ({scopes}). It is shown only now."
        ));
        output::line(secret);
    }
}

fn print_tokens(context: &Context, tokens: &[Token]) {
    if context.flags.json {
        output::json(&tokens);
    } else if tokens.is_empty() {
        output::line("There are no tokens.");
    } else {
        let headings = [
            "ID",
            "NAME",
            "SCOPES",
            "CREATED",
            "EXPIRES",
            "LAST USED",
            "REVOKED",
        ];
        layout::table(headings, tokens.iter().map(table_row));
    }
}

fn table_row(token: &Token) -> [String; 7] {
    [
        token.id.clone(),
        token.name.clone(),
        scope_list(token),
        layout::time_cell(Some(token.created_at)),
        token
            .expires_at
            .map_or("never".into(), |at| layout::time_cell(Some(at))),
        token
            .last_used_at
            .map_or("never".into(), |at| at.relative(Time::now())),
        layout::time_cell(token.revoked_at),
    ]
}

fn scope_list(token: &Token) -> String {
    let words: Vec<_> = token.scopes.iter().map(|scope| scope.word()).collect();
    words.join(", ")
}

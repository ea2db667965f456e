//! Tokens. Only a digest of each secret is kept.

use rusqlite::{Row, params};
use serde::Serialize;

use crate::model::{Code, Refusal, Result, Time, digest, hex, same_person, text};
use crate::store::database::{from_json, to_json};
use crate::store::{Tx, new_id};

const NAME_BYTES: usize = 200;
const SELECT: &str = "SELECT id, name, scopes, created_at, revoked_at FROM tokens";

crate::model::words! {
    Scope { Read = "read", Decide = "decide", Start = "start", Operate = "operate", Assistant = "assistant" }
}

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub scopes: Vec<Scope>,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
}

fn read_token(row: &Row) -> Result<Token> {
    Ok(Token {
        id: row.get(0)?,
        name: row.get(1)?,
        scopes: from_json(row, 2)?,
        created_at: Time(row.get(3)?),
        revoked_at: row.get::<_, Option<i64>>(4)?.map(Time),
    })
}

impl Tx<'_> {
    /// Returns the token and its secret.
    pub fn add_token(&self, name: &str, mut scopes: Vec<Scope>) -> Result<(Token, String)> {
        let name = name.trim();
        if name.is_empty() || name.len() > NAME_BYTES || name.contains(text::is_unsafe) {
            let message = "a name must be one short line with no control characters";
            return Err(Refusal::new(
                Code::NotAllowed,
                message,
                "Use the name that [roles] knows this person by.",
            ));
        }
        scopes.sort();
        scopes.dedup();
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| {
            Refusal::new(
                Code::IoError,
                format!("the system gave no random bytes: {error}"),
                "Try again.",
            )
        })?;
        let secret = format!("hp_{}", hex(&random));
        let token = Token {
            id: new_id()?,
            name: name.into(),
            scopes,
            created_at: self.now,
            revoked_at: None,
        };
        self.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, NULL)",
            params![
                token.id,
                digest(&secret),
                token.name,
                to_json(&token.scopes)?,
                self.now.0
            ],
        )?;
        Ok((token, secret))
    }

    /// Oldest first, revoked ones too.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        if !self.has_team_tables()? {
            return Ok(Vec::new());
        }
        self.all(&format!("{SELECT} ORDER BY rowid"), [], read_token)
    }

    /// The token with this secret, unless it is revoked.
    pub fn token(&self, secret: &str) -> Result<Option<Token>> {
        self.first(
            &format!("{SELECT} WHERE digest = ? AND revoked_at IS NULL"),
            [digest(secret)],
            read_token,
        )
    }

    pub fn revoked_tokens(&self) -> Result<Vec<String>> {
        self.all(
            "SELECT id FROM tokens WHERE revoked_at IS NOT NULL",
            [],
            |row| Ok(row.get(0)?),
        )
    }

    /// Revokes every token of the person called `which`, or else the only one whose id starts so.
    pub fn revoke_tokens(&self, which: &str) -> Result<Vec<Token>> {
        let (mut found, mut others): (Vec<_>, Vec<_>) = self
            .tokens()?
            .into_iter()
            .partition(|token| same_person(&token.name, which));
        others.retain(|token| token.id.starts_with(&which.to_lowercase()));
        if found.is_empty() && others.len() == 1 && !which.is_empty() {
            found = others;
        }
        if found.is_empty() {
            // It is not repeated, in case it is the secret itself.
            let message = "no person has that name, and no single token has that id";
            return Err(Refusal::new(
                Code::NotFound,
                message,
                "List tokens with `holdpoint token list`.",
            ));
        }
        for token in &mut found {
            let at = token.revoked_at.get_or_insert(self.now);
            self.execute(
                "UPDATE tokens SET revoked_at = ? WHERE id = ?",
                params![at.0, token.id],
            )?;
        }
        Ok(found)
    }
}

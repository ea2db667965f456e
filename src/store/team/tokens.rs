//! API tokens. The store keeps only a digest of each secret.

use rusqlite::{Row, params};
use serde::Serialize;

use crate::model::permissions::Scope;
use crate::model::{Code, Refusal, Result, Time, digest, hex, same_person, text};
use crate::store::migrations::TEAM_FORMAT;
use crate::store::transaction::{from_json, to_json};
use crate::store::{Tx, new_id};

const MAX_NAME_BYTES: usize = 200;
const SELECT: &str = "SELECT id, name, scopes, created_at, revoked_at FROM tokens";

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
    /// Returns the token and its secret. The secret cannot be recovered later.
    pub fn add_token(&self, name: &str, mut scopes: Vec<Scope>) -> Result<(Token, String)> {
        let name = name.trim();
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(text::is_unsafe) {
            let message = "a name must be one short line with no control characters";
            let hint = "Use the name that [roles] knows this person by.";
            return Err(Refusal::new(Code::NotAllowed, message, hint));
        }
        scopes.sort();
        scopes.dedup();
        let secret = new_secret()?;
        let token = Token {
            id: new_id()?,
            name: name.into(),
            scopes,
            created_at: self.now,
            revoked_at: None,
        };
        let scopes = to_json(&token.scopes)?;
        let values = params![token.id, digest(&secret), token.name, scopes, self.now.0];
        self.execute(
            "INSERT INTO tokens (id, digest, name, scopes, created_at) VALUES (?, ?, ?, ?, ?)",
            values,
        )?;
        Ok((token, secret))
    }

    /// Oldest first, revoked ones too.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        if !self.has_format(TEAM_FORMAT)? {
            return Ok(Vec::new());
        }
        self.all(&format!("{SELECT} ORDER BY rowid"), [], read_token)
    }

    /// The token with this secret, unless it is revoked.
    pub fn token(&self, secret: &str) -> Result<Option<Token>> {
        let sql = format!("{SELECT} WHERE digest = ? AND revoked_at IS NULL");
        self.first(&sql, [digest(secret)], read_token)
    }

    /// The ids of the revoked tokens.
    pub fn revoked_tokens(&self) -> Result<Vec<String>> {
        let sql = "SELECT id FROM tokens WHERE revoked_at IS NOT NULL";
        self.all(sql, [], |row| Ok(row.get(0)?))
    }

    /// Revokes every token of the person with this name. If there is no such person, revokes the
    /// one token whose id starts with `name_or_id`.
    pub fn revoke_tokens(&self, name_or_id: &str) -> Result<Vec<Token>> {
        let mut tokens = select_tokens(self.tokens()?, name_or_id)?;
        for token in &mut tokens {
            let revoked_at = token.revoked_at.get_or_insert(self.now);
            let sql = "UPDATE tokens SET revoked_at = ? WHERE id = ?";
            self.execute(sql, params![revoked_at.0, token.id])?;
        }
        Ok(tokens)
    }
}

fn select_tokens(all: Vec<Token>, name_or_id: &str) -> Result<Vec<Token>> {
    let (by_name, mut others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|token| same_person(&token.name, name_or_id));
    if !by_name.is_empty() {
        return Ok(by_name);
    }
    let id_prefix = name_or_id.to_lowercase();
    others.retain(|token| token.id.starts_with(&id_prefix));
    if others.len() == 1 && !id_prefix.is_empty() {
        return Ok(others);
    }
    // The message does not quote what was given, in case that was the secret itself.
    let message = "no person has that name, and no single token has that id";
    let hint = "List tokens with `holdpoint token list`.";
    Err(Refusal::new(Code::NotFound, message, hint))
}

fn new_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| {
        let message = format!("the system gave no random bytes: {error}");
        Refusal::new(Code::IoError, message, "Try again.")
    })?;
    Ok(format!("hp_{}", hex(&random)))
}

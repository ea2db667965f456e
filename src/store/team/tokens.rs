//! API tokens. The store keeps only a digest of each secret.

use std::time::Duration;

use rusqlite::{Row, params};
use serde::Serialize;

use crate::model::permissions::Scope;
use crate::model::{Code, Refusal, Result, Time, checked_name, digest, hex, same_person};
use crate::store::migrations::{RECORDS_FORMAT, TEAM_FORMAT};
use crate::store::transaction::{from_json, to_json};
use crate::store::{Tx, new_id};

const SELECT: &str =
    "SELECT id, name, scopes, created_at, revoked_at, expires_at, last_used_at FROM tokens";
const SELECT_IN_OLDER_FORMAT: &str =
    "SELECT id, name, scopes, created_at, revoked_at, NULL, NULL FROM tokens";
const HAS_ENDED: &str = "(revoked_at IS NOT NULL OR coalesce(expires_at <= ?, false))";

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub scopes: Vec<Scope>,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
    pub expires_at: Option<Time>,
    /// To within a minute.
    pub last_used_at: Option<Time>,
}

fn read_token(row: &Row) -> Result<Token> {
    let time = |column| {
        row.get::<_, Option<i64>>(column)
            .map(|millis| millis.map(Time))
    };
    Ok(Token {
        id: row.get(0)?,
        name: row.get(1)?,
        scopes: from_json(row, 2)?,
        created_at: Time(row.get(3)?),
        revoked_at: time(4)?,
        expires_at: time(5)?,
        last_used_at: time(6)?,
    })
}

impl Tx<'_> {
    /// Returns the token and its secret. The secret cannot be recovered later.
    pub fn add_token(
        &self,
        name: &str,
        mut scopes: Vec<Scope>,
        lifetime: Option<Duration>,
    ) -> Result<(Token, String)> {
        let name = checked_name(name, "Use the name that [roles] knows this person by.")?;
        scopes.sort();
        scopes.dedup();
        let secret = new_secret()?;
        let token = Token {
            id: new_id()?,
            name: name.into(),
            scopes,
            created_at: self.now,
            revoked_at: None,
            expires_at: lifetime.map(|lifetime| self.now.plus(lifetime)),
            last_used_at: None,
        };
        let scopes = to_json(&token.scopes)?;
        let expires_at = token.expires_at.map(|time| time.0);
        let values = params![
            token.id,
            digest(&secret),
            token.name,
            scopes,
            self.now.0,
            expires_at
        ];
        let sql = "INSERT INTO tokens (id, digest, name, scopes, created_at, expires_at) VALUES (?, ?, ?, ?, ?, ?)";
        self.execute(sql, values)?;
        Ok((token, secret))
    }

    /// Oldest first, revoked ones too.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        if !self.has_format(TEAM_FORMAT)? {
            return Ok(Vec::new());
        }
        let select = if self.has_format(RECORDS_FORMAT)? {
            SELECT
        } else {
            SELECT_IN_OLDER_FORMAT
        };
        self.all(&format!("{select} ORDER BY rowid"), [], read_token)
    }

    /// The token with this secret, unless it is revoked or has expired.
    pub fn token(&self, secret: &str) -> Result<Option<Token>> {
        let sql = format!("{SELECT} WHERE digest = ? AND NOT {HAS_ENDED}");
        self.first(&sql, params![digest(secret), self.now.0], read_token)
    }

    /// The ids of the tokens that are revoked or have expired.
    pub fn ended_tokens(&self) -> Result<Vec<String>> {
        let sql = format!("SELECT id FROM tokens WHERE {HAS_ENDED}");
        self.all(&sql, [self.now.0], |row| Ok(row.get(0)?))
    }

    pub fn note_token_used(&self, id: &str) -> Result<()> {
        self.execute(
            "UPDATE tokens SET last_used_at = ? WHERE id = ?",
            params![self.now.0, id],
        )?;
        Ok(())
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

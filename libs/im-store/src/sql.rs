//! The little that the two databases have to agree on.
//!
//! Each statement is written once, for one key, with `$1`-style parameters. A [`Call`] gives it many
//! keys. SQLite runs it once for each; PostgreSQL turns it into one set-based statement.

use std::sync::OnceLock;

use async_trait::async_trait;
use bytes::Bytes;
use im_chat::StoreError;
use im_proto::{ConversationId, EventId, FileId, UserId};

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
pub(crate) trait Driver: Send + Sync {
    async fn begin(&self, access: Access) -> Result<Box<dyn Session>>;

    async fn close(&self) -> Result<()> {
        Ok(())
    }

    /// Removes what has been overwritten from wherever the database still keeps it. `false` if that must wait.
    async fn scrub(&self) -> Result<bool> {
        Ok(true)
    }

    /// Selects a string that changes when the database goes back in time, as at a failover.
    fn timeline(&self) -> &'static Statement;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Every statement sees the same moment.
    Read,
    /// Each statement sees what was committed before it began.
    Write,
}

/// A transaction. It rolls back if it is dropped before a [`Then::Commit`].
#[async_trait]
pub(crate) trait Session: Send {
    /// Runs the calls in order, in one round trip.
    async fn run(&mut self, calls: Vec<Call>, then: Then) -> Result<Vec<Answer>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    Continue,
    Commit,
}

/// The rows for each of a call's keys.
pub(crate) type Answer = Vec<Vec<Row>>;

pub(crate) struct Statement {
    pub text: &'static str,
    pub shape: Shape,
    pub for_postgres: OnceLock<String>,
    pub for_sqlite: OnceLock<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Select,
    /// Has one `VALUES (…)` without nested parentheses, and no two keys meet the same row.
    Insert,
    /// Runs key by key on both databases: joined to a set of keys, its plan would depend on statistics.
    Each,
}

/// Declares a statement where it is used.
macro_rules! sql {
    ($shape:ident, $text:expr) => {{
        static STATEMENT: $crate::sql::Statement = $crate::sql::Statement {
            text: $text,
            shape: $crate::sql::Shape::$shape,
            for_postgres: std::sync::OnceLock::new(),
            for_sqlite: std::sync::OnceLock::new(),
        };
        &STATEMENT
    }};
}

/// The parameters for one key.
macro_rules! key {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Value::from($value)),*] };
}

pub(crate) use {key, sql};

pub(crate) struct Call {
    pub statement: &'static Statement,
    /// Key after key.
    values: Vec<Value>,
    pub width: usize,
    pub keys: usize,
}

impl Call {
    pub fn new<const N: usize>(statement: &'static Statement, keys: impl IntoIterator<Item = [Value; N]>) -> Self {
        let mut call = Self { statement, values: Vec::new(), width: N, keys: 0 };
        for key in keys {
            call.values.extend(key);
            call.keys += 1;
        }
        call
    }

    pub fn from_rows(statement: &'static Statement, rows: Vec<Vec<Value>>) -> Self {
        Self {
            statement,
            width: rows.first().map_or(0, Vec::len),
            keys: rows.len(),
            values: rows.into_iter().flatten().collect(),
        }
    }

    pub fn one<const N: usize>(statement: &'static Statement, key: [Value; N]) -> Self {
        Self::new(statement, [key])
    }

    /// With the keys of another call of the same statement.
    pub fn and(mut self, mut other: Self) -> Self {
        self.values.append(&mut other.values);
        Self { keys: self.keys + other.keys, ..self }
    }

    pub fn key(&self, index: usize) -> &[Value] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn column(&self, index: usize) -> Vec<&Value> {
        self.values.iter().skip(index).step_by(self.width).collect()
    }

    pub fn blank_answer(&self) -> Answer {
        std::iter::repeat_with(Vec::new).take(self.keys).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub(crate) enum Value {
    Int(i64),
    Text(String),
    Blob(Bytes),
    /// A `uuid` on PostgreSQL, where that compares faster than `bytea`. It comes back as a blob.
    Id([u8; 16]),
}

macro_rules! values {
    ($($from:ty => |$name:ident| $value:expr,)*) => {
        $(impl From<$from> for Value {
            fn from($name: $from) -> Self {
                $value
            }
        })*
    };
}

values! {
    i64 => |number| Self::Int(number),
    u64 => |number| Self::Int(number.try_into().unwrap_or(i64::MAX)),
    u32 => |number| Self::Int(number.into()),
    usize => |number| Self::from(number as u64),
    bool => |flag| Self::Int(flag.into()),
    &str => |text| Self::Text(text.to_owned()),
    &String => |text| Self::Text(text.clone()),
    &UserId => |user| Self::Text(user.into()),
    Vec<u8> => |bytes| Self::Blob(bytes.into()),
    ConversationId => |id| Self::Id(id.0),
    EventId => |id| Self::Id(id.0),
    FileId => |id| Self::Id(id.0),
}

/// Gives up its columns from left to right.
#[derive(Debug)]
pub(crate) struct Row(pub std::vec::IntoIter<Value>);

impl Row {
    pub fn int<T: TryFrom<i64>>(&mut self) -> Result<T> {
        match self.0.next() {
            Some(Value::Int(number)) => number.try_into().map_err(|_| damaged("a number in range")),
            _ => Err(damaged("a number")),
        }
    }

    pub fn text(&mut self) -> Result<String> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(damaged("text")),
        }
    }

    pub fn blob(&mut self) -> Result<Bytes> {
        match self.0.next() {
            Some(Value::Blob(bytes)) => Ok(bytes),
            _ => Err(damaged("bytes")),
        }
    }

    pub fn id(&mut self) -> Result<[u8; 16]> {
        self.blob()?[..].try_into().map_err(|_| damaged("an id"))
    }

    pub fn conversation(&mut self) -> Result<ConversationId> {
        self.id().map(ConversationId)
    }

    pub fn record<T: prost::Message + Default>(&mut self) -> Result<T> {
        T::decode(self.blob()?).map_err(|_| damaged("a record"))
    }
}

/// The first row of an answer to a single key.
pub(crate) fn only(answer: Option<Answer>) -> Result<Row> {
    answer.into_iter().flatten().flatten().next().ok_or_else(|| damaged("a row"))
}

/// Every row of an answer.
pub(crate) fn rows<T>(answer: Option<Answer>, parse: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
    answer.into_iter().flatten().flatten().map(|mut row| parse(&mut row)).collect()
}

fn damaged(expected: &str) -> StoreError {
    StoreError(format!("the database is damaged: expected {expected}"))
}

/// Keeps the causes, which drivers leave out of their own messages.
pub(crate) fn failed(error: impl Into<anyhow::Error>) -> StoreError {
    StoreError(format!("{:#}", error.into()))
}

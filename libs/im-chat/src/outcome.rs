//! How a rule ends.

use std::{fmt::Display, str::FromStr};

use im_proto::v1::{Error, ErrorCode};

pub(crate) type Outcome<T> = Result<T, Stop>;

#[derive(Debug)]
pub(crate) enum Stop {
    /// A fact is not loaded yet. The rule will run again.
    Missing,
    Refused(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

pub(crate) fn refuse<T>(code: ErrorCode, message: &str) -> Outcome<T> {
    Err(Error::new(code, message).into())
}

/// Refuses unless `holds`.
pub(crate) fn ensure(holds: bool, code: ErrorCode, message: &str) -> Outcome<()> {
    if holds { Ok(()) } else { refuse(code, message) }
}

/// Also the answer for a conversation that does not exist, so that outsiders cannot tell.
pub(crate) fn not_a_member() -> Stop {
    Error::new(ErrorCode::NotAMember, "not a member of this conversation").into()
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Invalid, message)
}

pub(crate) fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, Error> {
    text.parse().map_err(|error| invalid(format!("`{field}` {error}")))
}

pub(crate) fn check_id(field: &str, id: &str) -> Result<(), Error> {
    im_proto::check_id(id).map_err(|error| invalid(format!("`{field}` {error}")))
}

pub(crate) fn check_optional_id(field: &str, id: &str) -> Result<(), Error> {
    if id.is_empty() { Ok(()) } else { check_id(field, id) }
}

pub(crate) fn at_most(what: &str, size: usize, limit: usize) -> Result<(), Error> {
    if size > limit {
        return Err(Error::new(ErrorCode::TooLarge, format!("{what}: {size} is over the limit of {limit}")));
    }
    Ok(())
}

/// Runs every step before it looks at any result, so that all their misses are loaded in one round.
pub(crate) fn gather<T>(steps: impl IntoIterator<Item = Outcome<T>>) -> Outcome<Vec<T>> {
    steps.into_iter().collect::<Vec<_>>().into_iter().collect()
}

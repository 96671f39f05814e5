//! Chat rules, as pure functions from facts and requests to changes and replies.
//!
//! Nothing here does I/O or knows SQL. A rule reads through [`Facts`], which notes what it was asked
//! for and did not have. [`commit`] and [`answer`] have the [`Store`] load all that a batch missed,
//! and run the rules again, until nothing is missing. So a rule reads as if the whole database were
//! in memory, while the store only ever sees a few set-based look-ups.

mod actor;
pub mod facts;
pub mod limits;
mod outcome;
mod partition;
pub mod read;
pub mod records;
mod settings;
mod store;
pub mod write;

pub use actor::Actor;
pub use facts::Facts;
pub use read::{Found, Read, answer};
pub use settings::{Permission, Settings};
pub use store::{Snapshot, Store, StoreError, Transaction, Writes};
pub use write::{Committed, Done, Extra, Write, commit};

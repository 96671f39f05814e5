//! The Rust SDK for Longline.
//!
//! It reconnects, resends what was not acked in order, fills gaps, and hands each event over once.
//!
//! ```no_run
//! use im_client::{Client, Options, Target, Update, v1::Content};
//!
//! # async fn example(token: String) -> Result<(), im_client::Error> {
//! let (client, mut updates) = Client::connect(Options::new("ws://127.0.0.1:8085/ws", token))?;
//! let ack = client.send(Target::user("bob"), Content::text("hello")).await?;
//! println!("stored as number {}", ack.seq);
//! while let Some(update) = updates.next().await {
//!     if let Update::Event(event) = update {
//!         client.mark_read(&event.conversation, event.seq);
//!     }
//! }
//! # Ok(()) }
//! ```

mod client;
mod driver;
mod options;
mod session;
mod storage;

pub use im_proto::{
    ConversationId, Recovery,
    v1::{self, Error},
};

pub use self::{
    client::{Client, Target, Updates},
    options::{Options, Start},
    storage::{Entry, FileStorage, MemoryStorage, Storage},
};

/// What the SDK tells the app.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a box would keep apps from matching on the fields")]
pub enum Update {
    /// Once each, and in the order of `seq` within a conversation. The user's own are among them.
    Event(v1::Event),
    /// Events of this conversation that the user will not get.
    Skipped(String, v1::Skipped),
    /// A conversation's state, after it changed while this device was not listening.
    Conversation(v1::Conversation),
    /// The user's own.
    Profile(v1::Profile),
    Marks(v1::Marks),
    Receipt(v1::Receipt),
    Presence(v1::Presence),
    Signal(v1::Signal),
    /// The outcome of a send that was restored from storage, and so has no future to await.
    Restored(v1::Send, Result<v1::Ack, Error>),
    Connected(v1::Welcome),
    /// All that had happened before the connection was made has been handed over.
    CaughtUp,
    /// [`Close::recovery`](v1::Close::recovery) says what follows: the SDK reconnects, needs a new
    /// token, or waits for [`Client::reconnect`].
    Disconnected(v1::Close),
    /// The server's database is not the one that this device knew. Forget what you have: it comes again.
    Reset,
    /// [`Storage::save`] failed. The SDK goes on, and tries again with the next change.
    StorageFailed(String),
}

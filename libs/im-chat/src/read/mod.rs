//! Requests that only read, and the snapshot that serves a batch of them.

pub mod devices;
pub mod export;
mod files;
mod gateway;
mod history;
mod lists;
mod signal;
mod summary;
mod sync;

use im_proto::{
    ConversationId, FileId, UserId,
    internal::{Admission, Admit, Ban, Change, ReadJournalRequest, ReadJournalResponse, Watching},
    v1::{self, Error, query, reply},
};

use crate::{
    Actor, Facts, Settings, Store, StoreError,
    outcome::{Outcome, Stop, invalid},
    records::{Device, File},
};

#[derive(Debug, Clone)]
pub enum Read {
    Query(Actor, v1::Query),
    /// With the connection that sent it, or 0.
    Signal(Actor, v1::Signal, u64),
    Admit(UserId, Admit),
    LastSeen(UserId),
    Journal(ReadJournalRequest),
    Bans,
    Broadcast(v1::Signal),
    File(FileId),
    Device(String),
    /// A device, and the id of one of its commands.
    Command(String, String),
    /// The last seq of a log that is before this time.
    Seek(ConversationId, i64),
    /// Every conversation that the user ever had a part in, from above this id.
    Memberships(UserId, ConversationId),
    Export(export::Range),
    /// Those, from above this user id, who have not noticed the messages in the range.
    Unnoticed(export::Range, String),
}

#[derive(Debug, Clone)]
pub enum Found {
    Reply(v1::Reply),
    Watching(Watching),
    /// To be pushed.
    Signal(Change),
    Admission(Admission),
    LastSeen(i64),
    Journal(ReadJournalResponse),
    Bans(Vec<Ban>),
    /// The asker may have a link to this file.
    Link(FileId),
    File(File),
    Device(Device),
    Command(devices::CommandStatus),
    Seq(u64),
    Conversations(Vec<ConversationId>),
    Exported(export::Exported),
    Unnoticed(export::Unnoticed),
}

/// Serves reads from one snapshot, and returns a result for each, in order.
pub async fn answer(
    store: &dyn Store,
    requests: &[Read],
    settings: &Settings,
    now: i64,
) -> Result<Vec<Result<Found, Error>>, StoreError> {
    let mut facts = Facts::default();
    let mut results = vec![None; requests.len()];
    let mut snapshot: Option<Box<dyn crate::Snapshot>> = None;
    loop {
        for (request, result) in requests.iter().zip(&mut results).filter(|(_, result)| result.is_none()) {
            *result = match request.answer(&facts, settings, now) {
                Ok(found) => Some(Ok(found)),
                Err(Stop::Refused(error)) => Some(Err(error)),
                Err(Stop::Missing) => None,
            };
        }
        match &mut snapshot {
            _ if results.iter().all(Option::is_some) => break,
            Some(snapshot) => snapshot.load(&mut facts).await?,
            None => snapshot = Some(store.read(&mut facts).await?),
        }
    }
    if let Some(snapshot) = snapshot {
        snapshot.finish().await;
    }
    Ok(results.into_iter().flatten().collect())
}

impl Read {
    /// Roughly its share of a snapshot's time and memory.
    pub fn weight(&self) -> usize {
        match self {
            Self::Query(_, v1::Query { kind: Some(query::Kind::Fetch(fetch)) }) => 8 + fetch.positions.len(),
            Self::Query(..) | Self::Memberships(..) => 8,
            Self::Export(_) => 2,
            Self::Unnoticed(..) => 16,
            _ => 1,
        }
    }

    fn answer(&self, facts: &Facts, settings: &Settings, now: i64) -> Outcome<Found> {
        Ok(match self {
            Self::Query(actor, query) => return answer_query(facts, actor, query, settings),
            Self::Signal(actor, signal, origin) => {
                Found::Signal(signal::route(facts, settings, actor, signal, *origin)?)
            }
            Self::Admit(user, admit) => Found::Admission(gateway::admit(facts, user, admit)?),
            Self::LastSeen(user) => Found::LastSeen(gateway::last_seen(facts, user)?),
            Self::Journal(request) => Found::Journal(gateway::journal(facts, request)?),
            Self::Bans => Found::Bans(gateway::bans(facts, now)?),
            Self::Broadcast(signal) => Found::Signal(signal::broadcast(signal)?),
            Self::File(id) => Found::File(files::live(facts, *id, now)?.clone()),
            Self::Device(id) => Found::Device(devices::device(facts, id)?.clone()),
            Self::Command(device, id) => Found::Command(devices::command(facts, device, id)?),
            Self::Seek(id, at) => Found::Seq(devices::seek(facts, *id, *at)?),
            Self::Memberships(user, after) => Found::Conversations(lists::memberships(facts, user, *after)?),
            Self::Export(range) => Found::Exported(export::events(facts, range)?),
            Self::Unnoticed(range, after) => Found::Unnoticed(export::unnoticed(facts, range, after)?),
        })
    }
}

fn answer_query(facts: &Facts, actor: &Actor, query: &v1::Query, settings: &Settings) -> Outcome<Found> {
    use query::Kind as Query;
    use reply::Kind as Reply;
    let user = || actor.require_user();
    let reply = match query.kind.as_ref().ok_or_else(|| invalid("the query is empty or unknown"))? {
        Query::Sync(request) => Reply::Changes(sync::changes(facts, user()?, request)?),
        Query::Fetch(request) => Reply::Pages(history::fetch(facts, actor, request)?),
        Query::History(request) => Reply::Page(history::history(facts, actor, request)?),
        Query::ListConversations(request) => Reply::Conversations(lists::conversations(facts, user()?, request)?),
        Query::GetConversations(request) => Reply::Conversations(lists::named_conversations(facts, actor, request)?),
        Query::ListMembers(request) => Reply::Members(lists::members(facts, actor, request)?),
        Query::ListContacts(request) => Reply::Contacts(lists::contacts(facts, user()?, request)?),
        Query::GetProfiles(request) => Reply::Profiles(lists::profiles(facts, request)?),
        Query::GetLink(request) => return files::link(facts, actor, request).map(Found::Link),
        Query::Watch(request) => return gateway::watch(facts, settings, actor, request).map(Found::Watching),
    };
    Ok(Found::Reply(v1::Reply { kind: Some(reply) }))
}

/// The number of items a page may hold.
fn page_limit(asked: u32, default: u32, max: u32) -> u32 {
    if asked == 0 { default } else { asked.min(max) }
}

/// Takes a read's answer out of [`Found`].
macro_rules! found {
    ($($variant:ident => $kind:ty,)*) => {
        $(impl TryFrom<Found> for $kind {
            type Error = Found;

            fn try_from(found: Found) -> Result<Self, Found> {
                match found {
                    Found::$variant(value) => Ok(value),
                    other => Err(other),
                }
            }
        })*
    };
}

found! {
    Reply => v1::Reply,
    Signal => Change,
    LastSeen => i64,
    Journal => ReadJournalResponse,
    Bans => Vec<Ban>,
    Admission => Admission,
    Link => FileId,
    File => File,
    Device => Device,
    Command => devices::CommandStatus,
    Seq => u64,
    Conversations => Vec<ConversationId>,
    Exported => export::Exported,
    Unnoticed => export::Unnoticed,
}

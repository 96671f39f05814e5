//! Requests that change something, and the transaction that serves a batch of them.

mod account;
pub(crate) mod bans;
pub mod devices;
pub(crate) mod draft;
pub mod files;
mod forget;
mod friendship;
mod group;
mod mark;
mod message;
pub(crate) mod room;
mod send;
pub(crate) mod validate;

use std::collections::BTreeSet;

use bytes::Bytes;
use im_proto::{
    ConversationId, FileId, UserId,
    internal::{Ban, Entry, OpenCommands},
    v1::{self, Error, command},
};
use ipnet::IpNet;

use self::draft::Draft;
pub use self::validate::content as check_content;
use crate::{
    Actor, Facts, Permission, Settings, Store, StoreError,
    outcome::{Outcome, Stop, at_most, check_optional_id, invalid},
    partition,
    records::File,
};

/// A request that has passed every check that needs no database.
#[derive(Debug, Clone)]
pub struct Write {
    operation: Operation,
    /// The connection that asks, or 0.
    pub origin: u64,
    /// Passed on with the pushes that it causes.
    pub traceparent: String,
}

#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "nearly every request is the largest variant")]
enum Operation {
    Send(send::Send),
    Mark(mark::Mark),
    Account(UserId, account::Update),
    Ban(String, Option<Ban>),
    File(FileId, files::Change),
    Device(String, devices::Request),
    Forget(ConversationId, forget::Step),
}

impl Write {
    pub fn command(actor: Actor, command: v1::Command, settings: &Settings) -> Result<Self, Error> {
        Ok(Self::new(match command.kind.ok_or_else(|| invalid("the command is empty or unknown"))? {
            command::Kind::Send(send) => {
                Operation::Send(send::Send::parse(actor, send, |content| validate::content(content, settings))?)
            }
            command::Kind::Mark(mark) => Operation::Mark(mark::Mark::parse(actor, mark, settings)?),
            command::Kind::SetProfile(profile) => {
                actor.require(Permission::SetProfile, settings)?;
                validate::profile(&profile)?;
                Operation::Account(actor.require_user()?.clone(), account::Update::Profile(profile))
            }
        }))
    }

    pub fn last_seen(user: UserId, at: i64) -> Self {
        Self::new(match user.as_device() {
            Some(device) => Operation::Device(device.to_owned(), devices::Request::Offline(at)),
            None => Operation::Account(user, account::Update::LastSeen(at)),
        })
    }

    /// Ends the user's connections, or one device's, and every token issued so far.
    pub fn revoke(user: UserId, device: String) -> Result<Self, Error> {
        check_optional_id("device", &device)?;
        Ok(Self::new(Operation::Account(user, account::Update::Revoke(device))))
    }

    /// Ends the user's connections, or one device's. They may log in again.
    pub fn kick(user: UserId, device: String) -> Result<Self, Error> {
        check_optional_id("device", &device)?;
        Ok(Self::new(Operation::Account(user, account::Update::Kick(device))))
    }

    pub fn ban(network: IpNet, reason: String, expires_at: i64) -> Result<Self, Error> {
        at_most("bytes of `reason`", reason.len(), crate::limits::NAME_BYTES)?;
        let network = network.trunc().to_string();
        Ok(Self::new(Operation::Ban(network.clone(), Some(Ban { network, reason, expires_at }))))
    }

    pub fn lift_ban(network: IpNet) -> Self {
        Self::new(Operation::Ban(network.trunc().to_string(), None))
    }

    /// What the before-send hook is to see of this request, if anything: the event, and its `to`.
    pub fn for_review(&self) -> Option<(v1::Event, Option<&UserId>)> {
        if let Operation::Send(send) = &self.operation { send.for_review() } else { None }
    }

    /// Takes the hook's verdict: a new body, or a refusal. A retry of a stored send still gets its ack.
    pub fn amend(&mut self, verdict: Result<(String, Option<v1::Custom>), Error>, settings: &Settings) {
        match (&mut self.operation, verdict) {
            (Operation::Send(send), Ok((text, custom))) => send.rewrite(text, custom, settings),
            (Operation::Send(send), Err(error)) => send.refusal = Some(error),
            _ => {}
        }
    }

    fn new(operation: Operation) -> Self {
        Self { operation, origin: 0, traceparent: String::new() }
    }

    pub fn partition(&self, partitions: usize) -> usize {
        match &self.operation {
            Operation::Send(send) => partition::of_conversation(send.target.id, partitions),
            Operation::Mark(mark) => partition::of_conversation(mark.target.id, partitions),
            Operation::Account(user, _) => partition::of_user(user, partitions),
            Operation::Ban(..) => 0,
            Operation::File(id, _) => partition::of_file(*id, partitions),
            Operation::Device(id, _) => partition::of_conversation(ConversationId::device(id), partitions),
            Operation::Forget(id, _) => partition::of_conversation(*id, partitions),
        }
    }

    /// Roughly its share of a transaction, in small messages.
    pub fn weight(&self) -> usize {
        match &self.operation {
            Operation::Send(send) => send.weight(),
            Operation::Device(_, request) => request.weight(),
            Operation::Forget(..) => 128,
            _ => 1,
        }
    }

    /// How full a queue may be, in percent of its limit, for this request to get in.
    pub fn queue_percent(&self) -> usize {
        match &self.operation {
            Operation::Device(_, devices::Request::Report(report)) => report.priority().queue_percent(),
            // An operator must be able to shut out whoever is causing an overload.
            Operation::Ban(..) | Operation::Account(_, account::Update::Revoke(_) | account::Update::Kick(_)) => 200,
            Operation::Forget(..) => 50,
            _ => 100,
        }
    }

    fn want(&self, facts: &Facts) {
        match &self.operation {
            Operation::Send(send) => send.want(facts),
            Operation::Mark(mark) => room::want(facts, &mark.actor, mark.target.id),
            Operation::Account(user, _) => facts.users.want(user.clone()),
            Operation::Ban(..) => facts.bans.want(()),
            Operation::File(id, _) => facts.files.want(*id),
            Operation::Device(id, request) => request.want(facts, id),
            Operation::Forget(id, _) => facts.conversations.want(*id),
        }
    }

    fn decide(&self, draft: &mut Draft) -> Outcome<Done> {
        match &self.operation {
            Operation::Send(send) => send.decide(draft, self),
            Operation::Mark(mark) => mark.decide(draft, self),
            Operation::Account(user, update) => update.decide(draft, user).map(|()| Done::default()),
            Operation::Ban(network, ban) => bans::decide(draft, network, ban.as_ref()).map(|()| Done::default()),
            Operation::File(id, change) => change.decide(draft, *id).map(|file| Extra::File(Box::new(file)).into()),
            Operation::Device(id, request) => request.decide(draft, id, self),
            Operation::Forget(id, step) => step.decide(draft, *id).map(|next| Extra::GoOnAfter(next).into()),
        }
    }
}

#[derive(Debug, Default, Clone)]
pub struct Done {
    pub reply: v1::Reply,
    /// The encoded event, for the connection that sent it and is left out of the push.
    pub echo: Option<Bytes>,
    pub extra: Extra,
}

/// What a request yields for the server itself.
#[derive(Debug, Default, Clone)]
pub enum Extra {
    #[default]
    None,
    /// A user has read further.
    Read(UserId, ConversationId, u64),
    File(Box<File>),
    Commands(OpenCommands),
    CommandsExpired(u64),
    /// Of work in steps: the seq to go on from, if there is more.
    GoOnAfter(Option<u64>),
}

impl From<Extra> for Done {
    fn from(extra: Extra) -> Self {
        Self { extra, ..Self::default() }
    }
}

#[derive(Debug)]
pub struct Committed {
    /// One for each request, in order.
    pub results: Vec<Result<Done, Error>>,
    /// What to push: one for each partition.
    pub entries: Vec<Entry>,
}

/// Serves requests in one transaction, which holds the partitions that they fall into. A request that
/// is refused changes nothing, and does not disturb the others. `clock` gives Unix milliseconds.
pub async fn commit(
    store: &dyn Store,
    requests: &[Write],
    settings: &Settings,
    clock: impl Fn() -> i64,
) -> Result<Committed, StoreError> {
    let homes = Vec::from_iter(requests.iter().map(|request| request.partition(store.partitions())));
    let partitions = Vec::from_iter(BTreeSet::from_iter(homes.iter().copied()));
    let mut facts = Facts::default();
    requests.iter().for_each(|request| request.want(&facts));
    let mut transaction = store.write(&partitions, &mut facts).await?;
    let (results, (writes, entries)): (_, (Vec<_>, _)) = loop {
        {
            let now = clock();
            let mut drafts = Vec::from_iter(partitions.iter().map(|_| Draft::new(&facts, settings, now)));
            let mut results = Vec::with_capacity(requests.len());
            for (request, home) in requests.iter().zip(&homes) {
                let draft = &mut drafts[partitions.partition_point(|partition| partition < home)];
                match request.decide(draft) {
                    Ok(done) => results.push(Ok(done)),
                    Err(Stop::Refused(error)) => results.push(Err(error)),
                    Err(Stop::Missing) => draft.incomplete = true,
                }
            }
            if results.len() == requests.len() {
                let heads = partitions.iter().zip(transaction.positions());
                let finished = drafts
                    .into_iter()
                    .zip(heads)
                    .map(|(draft, (partition, position))| draft.finish(*partition, *position));
                break (results, finished.unzip());
            }
        }
        debug_assert!(facts.any_wanted());
        transaction.load(&mut facts).await?;
    };
    // Also when every request was a duplicate: the original may not have reached the standby yet.
    transaction.commit(&writes).await?;
    Ok(Committed { results, entries })
}

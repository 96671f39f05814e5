//! Keeping up with every conversation: pushes when they come in order, and sync and fetch for the rest.

mod receipts;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    task::Waker,
    time::{Duration, Instant},
};

use im_proto::{
    ConversationId,
    v1::{self, Changes, Close, CloseReason, Error, Event, Page, Pages, Reply, query},
};
use prost::Message as _;

use self::receipts::Receipts;
use super::{
    Transmit,
    inbox::{Inbox, Item},
    query_body, random_id,
    records::{self, CURSOR, IDENTITY, Identity, Unsaved},
    retry_at,
};
use crate::{Options, Start, Update};

/// A push that has overtaken another is given this long, before the gap is fetched.
const GAP_GRACE: Duration = Duration::from_millis(20);
/// The least time between two syncs that the server asks for.
const SYNC_PACE: Duration = Duration::from_millis(100);
const MAX_AHEAD: usize = 1_024;
const POSITIONS_PER_FETCH: usize = 16;

pub(super) struct Log {
    pub inbox: Inbox,
    /// As saved.
    identity: Identity,
    start: Start,
    /// Like `identity.started`, but for what has been queued.
    started: bool,
    cursors: HashMap<ConversationId, Cursor>,
    /// Those whose position is short of their target.
    behind: BTreeSet<ConversationId>,
    /// Pushed before their turn.
    ahead: BTreeMap<(ConversationId, u64), Event>,
    token: String,
    sync: Errand<()>,
    synced_at: Option<Instant>,
    /// With each conversation's target when it was asked for.
    fetch: Errand<Vec<(ConversationId, u64)>>,
    catching_up: bool,
    /// Connections in a row that ended before they had caught up.
    pub failed_catch_ups: u32,
    /// What the app is handling now.
    in_hand: Option<(ConversationId, u64)>,
    receipts: Receipts,
}

#[derive(Default)]
struct Cursor {
    /// Everything up to here is in the inbox, or has been.
    position: u64,
    saved: records::Cursor,
}

/// A request of which one at a time is in flight.
#[derive(Default)]
struct Errand<T> {
    due_at: Option<Instant>,
    in_flight: Option<(u64, T)>,
}

impl<T> Errand<T> {
    fn want(&mut self, at: Instant) {
        self.due_at.get_or_insert(at);
    }

    fn take_turn(&mut self, transmit: &mut Transmit) -> bool {
        self.in_flight.is_none() && self.due_at.take_if(|at| transmit.is_due(*at)).is_some()
    }

    fn failed(&mut self, error: &Error, now: Instant) {
        self.due_at = Some(retry_at(error, now).unwrap_or(now + Duration::from_secs(5)));
    }
}

impl Log {
    pub fn restore(stored: &BTreeMap<String, Vec<u8>>, options: &Options, unsaved: &mut Unsaved) -> io::Result<Self> {
        let mut identity = Identity::decode(stored.get(IDENTITY).map_or(&[][..], Vec::as_slice))?;
        identity.device = options
            .device
            .clone()
            .or((!identity.device.is_empty()).then_some(identity.device))
            .unwrap_or_else(random_id);
        unsaved.put(format_args!("{IDENTITY}"), Some(&identity));
        let mut log = Self {
            inbox: Inbox::default(),
            start: options.start,
            started: identity.started,
            token: identity.sync_token.clone(),
            identity,
            cursors: HashMap::new(),
            behind: BTreeSet::new(),
            ahead: BTreeMap::new(),
            sync: Errand::default(),
            synced_at: None,
            fetch: Errand::default(),
            catching_up: false,
            failed_catch_ups: 0,
            in_hand: None,
            receipts: Receipts::new(options.delivery_receipts),
        };
        for (id, value) in stored.iter().filter_map(|(key, value)| Some((key.strip_prefix(CURSOR)?, value))) {
            let (id, saved) = (id.parse().map_err(io::Error::other)?, records::Cursor::decode(&value[..])?);
            log.cursors.insert(id, Cursor { position: saved.handed, saved });
            log.behind.extend((saved.handed < saved.target).then_some(id));
            log.receipts.restore(id, saved.read);
        }
        Ok(log)
    }

    pub fn device(&self) -> &str {
        &self.identity.device
    }

    pub fn connected(&mut self, welcome: v1::Welcome, now: Instant, unsaved: &mut Unsaved) -> Result<(), Close> {
        if self.identity.user.is_empty() {
            self.identity.user.clone_from(&welcome.user);
            unsaved.put(format_args!("{IDENTITY}"), Some(&self.identity));
        } else if self.identity.user != welcome.user {
            // Going on would send one user's messages in another's name.
            return Err(Close::new(
                CloseReason::TokenInvalid,
                "the token is not for the user whose state this client holds",
            ));
        }
        (self.sync.due_at, self.fetch.due_at, self.catching_up) = (Some(now), Some(now), true);
        self.inbox.push(Update::Connected(welcome));
        Ok(())
    }

    pub fn disconnected(&mut self) {
        self.failed_catch_ups += u32::from(std::mem::take(&mut self.catching_up));
        (self.sync, self.fetch) = Default::default();
        self.receipts.disconnected();
    }

    pub fn want_sync(&mut self, now: Instant) {
        self.sync.want(self.synced_at.map_or(now, |at| now.max(at + SYNC_PACE)));
    }

    /// Has every conversation's state sent again.
    pub fn resync(&mut self, now: Instant) {
        self.token.clear();
        self.sync = Errand { due_at: Some(now), in_flight: None };
    }

    pub fn pushed(&mut self, event: Event, now: Instant) {
        let Ok(id) = event.conversation.parse() else { return };
        let seq = event.seq;
        match self.cursor(id).map(|cursor| cursor.position) {
            Some(position) if seq <= position => return,
            Some(position) if seq == position + 1 && self.inbox.has_room() => self.queue(id, seq, Update::Event(event)),
            _ if self.ahead.len() < MAX_AHEAD => drop(self.ahead.insert((id, seq), event)),
            _ => {}
        }
        self.reaches(id, seq, now);
    }

    pub fn heard_of(&mut self, conversation: &str, seq: u64, now: Instant) {
        conversation.parse().into_iter().for_each(|id| self.reaches(id, seq, now));
    }

    /// `None` while it is not known where this device starts in the conversation.
    fn cursor(&mut self, id: ConversationId) -> Option<&mut Cursor> {
        if self.started || self.start == Start::Beginning {
            Some(self.cursors.entry(id).or_default())
        } else {
            self.cursors.get_mut(&id)
        }
    }

    /// Notes that a log reaches `seq`, queues what is now in turn, and has the rest fetched.
    fn reaches(&mut self, id: ConversationId, seq: u64, now: Instant) {
        let Some(cursor) = self.cursor(id) else { return self.want_sync(now) };
        cursor.saved.target = cursor.saved.target.max(seq);
        let (mut position, target) = (cursor.position, cursor.saved.target);
        while let Some((&key, _)) = self.ahead.range((id, 0)..=(id, position + u64::from(self.inbox.has_room()))).next()
        {
            if let Some(event) = self.ahead.remove(&key).filter(|event| event.seq > position) {
                position = event.seq;
                self.queue(id, position, Update::Event(event));
            }
        }
        if position < target {
            self.behind.insert(id);
            self.fetch.want(now + GAP_GRACE);
        } else {
            self.behind.remove(&id);
        }
    }

    fn queue(&mut self, id: ConversationId, position: u64, update: Update) {
        self.cursors.entry(id).or_default().position = position;
        self.inbox.push(update);
    }

    pub fn transmit(&mut self, transmit: &mut Transmit) {
        self.receipts.transmit(transmit, false);
        if !self.inbox.has_room() {
            return;
        }
        if self.sync.take_turn(transmit) {
            let sent = transmit.send(query_body(query::Kind::Sync(v1::Sync { token: self.token.clone() })));
            (self.sync.in_flight, self.synced_at) = (sent.ok().map(|id| (id, ())), Some(transmit.now));
        }
        if self.fetch.take_turn(transmit) && !self.behind.is_empty() {
            let behind =
                self.behind.iter().take(POSITIONS_PER_FETCH).filter_map(|id| Some((*id, self.cursors.get(id)?)));
            let ask = |(id, cursor): (ConversationId, &Cursor)| {
                (v1::Position { conversation: id.to_string(), after: cursor.position }, (id, cursor.saved.target))
            };
            let (positions, asked) = behind.map(ask).unzip();
            self.fetch.in_flight =
                transmit.send(query_body(query::Kind::Fetch(v1::Fetch { positions }))).ok().map(|id| (id, asked));
        }
        if self.catching_up && self.sync.due_at.is_none() && self.sync.in_flight.is_none() && self.behind.is_empty() {
            (self.catching_up, self.failed_catch_ups) = (false, 0);
            self.inbox.push(Update::CaughtUp);
        }
    }

    pub fn answered(&mut self, id: u64, outcome: Result<Reply, Error>, now: Instant, unsaved: &mut Unsaved) {
        if self.sync.in_flight.take_if(|(ours, _)| *ours == id).is_some() {
            match outcome.and_then(Changes::try_from) {
                Ok(changes) => self.synced(changes, now, unsaved),
                Err(error) => self.sync.failed(&error, now),
            }
        } else if let Some((_, asked)) = self.fetch.in_flight.take_if(|(ours, _)| *ours == id) {
            match outcome.and_then(Pages::try_from) {
                Ok(Pages { pages }) => {
                    self.fetch.due_at = Some(now);
                    asked.into_iter().zip(pages).for_each(|((id, target), page)| self.fetched(id, target, page, now));
                }
                Err(error) => self.fetch.failed(&error, now),
            }
        } else if let Some((id, read)) = self.receipts.answered(id, &outcome, now)
            && let Some(cursor) = self.cursors.get_mut(&id).filter(|cursor| (1..=read).contains(&cursor.saved.read))
        {
            cursor.saved.read = 0;
            save(id, cursor, unsaved);
        }
    }

    fn synced(&mut self, changes: Changes, now: Instant, unsaved: &mut Unsaved) {
        if changes.reset {
            self.cursors.drain().for_each(|(id, _)| unsaved.put(format_args!("{CURSOR}{id}"), None::<&Identity>));
            (self.behind, self.ahead, self.fetch, self.in_hand, self.started) = Default::default();
            (self.identity.started, self.identity.sync_token) = Default::default();
            unsaved.put(format_args!("{IDENTITY}"), Some(&self.identity));
            self.receipts.clear();
            self.inbox.drop_log();
            self.inbox.push(Update::Reset);
        }
        for conversation in changes.conversations {
            let (Ok(id), last_seq) = (conversation.conversation.parse(), conversation.last_seq) else { continue };
            // What was pushed since the login is news, wherever the device starts.
            let before_pushes =
                self.ahead.range((id, 1)..=(id, u64::MAX)).next().map_or(u64::MAX, |((_, seq), _)| seq - 1);
            let position = match self.start {
                Start::Unread if !self.started => conversation.unread_after.min(last_seq).min(before_pushes),
                Start::Now if !self.started => last_seq.min(before_pushes),
                _ => 0,
            };
            let saved = records::Cursor { handed: position, ..records::Cursor::default() };
            self.cursors.entry(id).or_insert(Cursor { position, saved });
            self.inbox.push(Update::Conversation(conversation));
            self.reaches(id, last_seq, now);
            self.cursors.get(&id).into_iter().for_each(|cursor| save(id, cursor, unsaved));
        }
        changes.profile.into_iter().for_each(|profile| self.inbox.push(Update::Profile(profile)));
        self.token = changes.token;
        self.fetch.due_at = Some(now);
        if changes.more {
            self.sync.due_at = Some(now);
            return;
        }
        self.inbox.push_item(Item::Synced(self.token.clone()));
        if !std::mem::replace(&mut self.started, true) {
            self.ahead.keys().copied().collect::<Vec<_>>().into_iter().for_each(|(id, seq)| self.reaches(id, seq, now));
        }
    }

    fn fetched(&mut self, id: ConversationId, asked_for: u64, page: Page, now: Instant) {
        let events = page.events.into_iter().map(|event| (event.seq, Update::Event(event)));
        let skipped =
            page.skipped.into_iter().map(|range| (range.last_seq, Update::Skipped(page.conversation.clone(), range)));
        let position = self.cursors.get(&id).map_or(0, |cursor| cursor.position);
        for (seq, update) in events.chain(skipped).filter(|(seq, _)| *seq > position).collect::<BTreeMap<_, _>>() {
            self.queue(id, seq, update);
        }
        // The user's part of the log can end before a seq that they have heard of, such as that of their own join request.
        if let Some(cursor) = self.cursors.get_mut(&id).filter(|cursor| !page.more && cursor.saved.target == asked_for)
        {
            cursor.saved.target = cursor.position;
        }
        self.reaches(id, page.last_seq + u64::from(page.more), now);
    }

    /// The next update, and whether taking it has given the driver something to do.
    pub fn hand_over(&mut self, waker: &Waker, now: Instant, unsaved: &mut Unsaved) -> (Option<Update>, bool) {
        self.confirm(unsaved);
        let mut has_work = false;
        while let Some(item) = self.inbox.pop(waker) {
            has_work |= self.inbox.has_just_drained();
            let update = match item {
                Item::Update(update) => update,
                Item::Synced(token) => {
                    (self.identity.sync_token, self.identity.started) = (token, true);
                    unsaved.put(format_args!("{IDENTITY}"), Some(&self.identity));
                    continue;
                }
            };
            self.in_hand = match &update {
                Update::Event(event) => event.conversation.parse().ok().zip(Some(event.seq)),
                Update::Skipped(conversation, range) => conversation.parse().ok().zip(Some(range.last_seq)),
                _ => None,
            };
            if let (Update::Event(event), Some((id, _))) = (&update, self.in_hand) {
                has_work |= self.receipts.delivered(id, event, &self.identity.user, now);
            }
            return (Some(update), has_work);
        }
        (None, has_work)
    }

    fn confirm(&mut self, unsaved: &mut Unsaved) {
        if let Some((id, seq)) = self.in_hand.take()
            && let Some(cursor) = self.cursors.get_mut(&id)
        {
            cursor.saved.handed = seq;
            save(id, cursor, unsaved);
        }
    }

    pub fn stop_listening(&mut self, unsaved: &mut Unsaved) {
        // An app that is panicking has not finished with the event in its hand.
        if std::thread::panicking() {
            self.in_hand = None;
        }
        self.confirm(unsaved);
        self.inbox.close();
    }

    pub fn mark_read(&mut self, conversation: &str, seq: u64, now: Instant, unsaved: &mut Unsaved) {
        let Ok(id) = conversation.parse() else { return };
        self.receipts.read(id, seq, now);
        if let Some(cursor) = self.cursors.get_mut(&id) {
            cursor.saved.read = cursor.saved.read.max(seq);
            save(id, cursor, unsaved);
        }
    }

    pub fn set_background(&mut self, background: bool) {
        self.receipts.background = background;
    }

    pub fn flush_receipts(&mut self, transmit: &mut Transmit) {
        self.receipts.transmit(transmit, true);
    }

    pub fn is_waiting(&self) -> bool {
        self.sync.in_flight.is_some() || self.fetch.in_flight.is_some()
    }
}

fn save(id: ConversationId, cursor: &Cursor, unsaved: &mut Unsaved) {
    unsaved.put(format_args!("{CURSOR}{id}"), Some(&cursor.saved));
}

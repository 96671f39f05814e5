//! The changes of a batch so far, laid over the facts, so that each request sees those before it.

use std::collections::BTreeMap;

use bytes::Bytes;
use foldhash::HashMap;
use im_proto::{
    ConversationId, EventId, FileId, UserId,
    internal::{Ban, Change, Entry, Frame, FrameClass, Topic, change::Control},
    v1::{Empty, ServerFrame, server_frame::Body},
};
use prost::Message as _;

use crate::{
    Facts, Settings, Writes,
    facts::{At, UserSpan},
    outcome::Outcome,
    records::{Conversation, Device, File, Logged, Member, User},
};

/// A change is pushed whole, and must stay well under the 1 MiB that NATS takes by default.
const CHANGE_BYTES: usize = 128 * 1024;

struct Entered {
    event: Logged,
    /// Appended by this batch, rather than stored before and now rewritten.
    new: bool,
}

pub(crate) struct Draft<'a> {
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    pub now: i64,
    /// A request has missed a fact, so this draft only serves to find out what else is missing.
    pub incomplete: bool,
    conversations: HashMap<ConversationId, Conversation>,
    members: HashMap<(ConversationId, UserId), Member>,
    events: BTreeMap<At, Entered>,
    event_ids: HashMap<EventId, At>,
    pub reactions: HashMap<(At, UserId), Vec<String>>,
    pub users: HashMap<UserId, User>,
    pub bans: HashMap<String, Option<Ban>>,
    pub files: HashMap<FileId, File>,
    pub devices: HashMap<String, Device>,
    /// What no rule reads back within a batch.
    pub writes: Writes,
    changes: Vec<Change>,
    /// For each conversation, the change that its next event can join, and that change's size.
    open_changes: HashMap<ConversationId, (usize, usize)>,
}

impl<'a> Draft<'a> {
    pub fn new(facts: &'a Facts, settings: &'a Settings, now: i64) -> Self {
        Self {
            facts,
            settings,
            now,
            incomplete: false,
            conversations: HashMap::default(),
            members: HashMap::default(),
            events: BTreeMap::new(),
            event_ids: HashMap::default(),
            reactions: HashMap::default(),
            users: HashMap::default(),
            bans: HashMap::default(),
            files: HashMap::default(),
            devices: HashMap::default(),
            writes: Writes::default(),
            changes: Vec::new(),
            open_changes: HashMap::default(),
        }
    }

    pub fn conversation(&self, id: ConversationId) -> Outcome<Option<&Conversation>> {
        match self.conversations.get(&id) {
            Some(conversation) => Ok(Some(conversation)),
            None => Ok(self.facts.conversations.get(id)?.as_ref()),
        }
    }

    pub fn put_conversation(&mut self, id: ConversationId, value: Conversation) {
        self.conversations.insert(id, value);
    }

    pub fn member(&self, id: ConversationId, user: &UserId) -> Outcome<Option<&Member>> {
        let key = (id, user.clone());
        match self.members.get(&key) {
            Some(member) => Ok(Some(member)),
            None if self.facts.conversations.get(id)?.is_none() => Ok(None),
            None => Ok(self.facts.members.get(key)?.as_ref()),
        }
    }

    pub fn put_member(&mut self, id: ConversationId, user: UserId, value: Member) {
        self.members.insert((id, user), value);
    }

    pub fn event(&self, at: At) -> Outcome<Option<&Logged>> {
        match self.events.get(&at) {
            Some(row) => Ok(Some(&row.event)),
            None => Ok(self.facts.events.get(at)?.as_ref()),
        }
    }

    /// The event, if this batch has appended or rewritten it.
    pub fn changed_event(&self, at: At) -> Option<&Logged> {
        self.events.get(&at).map(|row| &row.event)
    }

    pub fn event_by_id(&self, id: EventId) -> Outcome<Option<&Logged>> {
        match self.event_ids.get(&id) {
            Some(at) => self.event(*at),
            None => Ok(self.facts.events_by_id.get(id)?.as_ref()),
        }
    }

    pub fn append(&mut self, event: Logged) {
        let at = (event.conversation, event.seq);
        self.event_ids.insert(event.id, at);
        self.events.insert(at, Entered { event, new: true });
    }

    pub fn rewrite(&mut self, event: Logged) {
        let at = (event.conversation, event.seq);
        let new = self.events.get(&at).is_some_and(|row| row.new);
        self.events.insert(at, Entered { event, new });
    }

    /// How many unrecalled messages the user has in a span.
    pub fn authored(&self, span: UserSpan) -> Outcome<u64> {
        let mut count = *self.facts.authored.get(span.clone())?;
        for (_, row) in self.events.range((span.conversation, span.first)..=(span.conversation, span.last)) {
            let event = &row.event.body;
            match (event.sender == *span.user && event.message().is_some(), row.new, event.recalled) {
                (true, true, false) => count += 1,
                (true, false, true) => count = count.saturating_sub(1),
                _ => {}
            }
        }
        Ok(count)
    }

    pub fn user(&self, user: &UserId) -> Outcome<User> {
        match self.users.get(user) {
            Some(record) => Ok(record.clone()),
            None => Ok(self.facts.users.get(user.clone())?.clone().unwrap_or_default()),
        }
    }

    pub fn file(&self, id: FileId) -> Outcome<Option<&File>> {
        self.files.get(&id).map_or_else(|| self.facts.files.get(id).map(Option::as_ref), |file| Ok(Some(file)))
    }

    pub fn device(&self, id: &str) -> Outcome<Option<&Device>> {
        self.devices
            .get(id)
            .map_or_else(|| self.facts.devices.get(id.to_owned()).map(Option::as_ref), |device| Ok(Some(device)))
    }

    /// Announces an event that left the conversation's members as they were.
    pub fn announce_event(&mut self, (id, seq): At, conversation: &Conversation, frame: Frame) {
        let size = frame.encoded_len();
        match self.open_changes.get_mut(&id) {
            Some((index, bytes)) if *bytes + size <= CHANGE_BYTES => {
                *bytes += size;
                self.changes[*index].last_seq = seq;
                self.changes[*index].frames.push(frame);
            }
            _ => {
                self.open_changes.insert(id, (self.changes.len(), size));
                self.changes.push(Change { first_seq: seq, last_seq: seq, ..to_members(id, conversation, frame) });
            }
        }
    }

    /// Announces an event that changed who is in the conversation.
    pub fn announce_membership(&mut self, (id, seq): At, users: Vec<String>, topic: Option<Topic>, frame: Frame) {
        self.open_changes.remove(&id);
        let (conversation, frames) = (Bytes::copy_from_slice(&id.0), vec![frame]);
        self.changes.push(Change {
            conversation,
            first_seq: seq,
            last_seq: seq,
            users,
            topic,
            frames,
            ..Change::default()
        });
    }

    pub fn announce_state(&mut self, users: Vec<String>, frame: Frame) {
        self.changes.push(Change { users, frames: vec![frame], ..Change::default() });
    }

    /// Has the users' devices sync, for a change that has no frame of its own.
    pub fn nudge(&mut self, users: Vec<String>) {
        let payload = ServerFrame::push(Body::SyncNeeded(Empty {}));
        self.announce_state(users, Frame { payload, class: FrameClass::Event.into(), ..Frame::default() });
    }

    pub fn order_gateways(&mut self, control: Control) {
        self.changes.push(Change { control: Some(control), ..Change::default() });
    }

    pub fn finish(self, partition: usize, position: u64) -> (Writes, Entry) {
        let mut entry = Entry { partition: partition as u32, position, changes: self.changes };
        // The journal must not hold bodies: a recall could not reach them there.
        let mut frames = Vec::with_capacity(entry.changes.len());
        for (index, change) in (0..).zip(&mut entry.changes) {
            change.index = index;
            frames.push(std::mem::take(&mut change.frames));
        }
        let mut writes = Writes {
            partition,
            position,
            conversations: self.conversations.into_iter().collect(),
            members: self.members.into_iter().collect(),
            files: self.files.into_iter().collect(),
            devices: self.devices.into_iter().collect(),
            users: self.users.into_iter().collect(),
            bans: self.bans.into_iter().collect(),
            journal: entry.encode_to_vec(),
            ..self.writes
        };
        for Entered { event, new } in self.events.into_values() {
            if new { &mut writes.appended } else { &mut writes.rewritten }.push(event);
        }
        entry.changes.iter_mut().zip(frames).for_each(|(change, frames)| change.frames = frames);
        for ((at, user), now) in self.reactions {
            let before = self.facts.reactions.get((at, user.clone())).map_or(&[][..], Vec::as_slice);
            let row = |emoji: &String| (at, user.clone(), emoji.clone());
            writes.reactions_added.extend(now.iter().filter(|emoji| !before.contains(emoji)).map(row));
            writes.reactions_removed.extend(before.iter().filter(|emoji| !now.contains(emoji)).map(row));
        }
        (writes, entry)
    }
}

/// A change that takes a frame to a conversation's current members.
pub(crate) fn to_members(id: ConversationId, conversation: &Conversation, frame: Frame) -> Change {
    let topic = conversation.group.as_ref().filter(|group| group.topic);
    Change {
        conversation: Bytes::copy_from_slice(&id.0),
        users: conversation.roster.clone(),
        topic: topic.map(|group| Topic { roster_seq: group.roster_seq, ..Topic::default() }),
        frames: vec![frame],
        ..Change::default()
    }
}

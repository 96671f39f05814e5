//! Taking changes to connections: at once when they are pushed, and by a call to sync when the
//! journal shows one that was not.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc, time::Instant};

use bytes::Bytes;
use im_proto::{
    ConversationId,
    internal::{Change, Entry, Frame, FrameClass, change::Control},
};

use super::Registry;
use crate::{
    limits::Settings,
    link::{Link, State},
    outbox::Class,
};

/// While the journal cannot be read, at most this many pushed transactions are remembered. Forgetting
/// one only costs a needless sync.
const REMEMBERED_ENTRIES: usize = 50_000;

pub struct Context<'a> {
    pub settings: &'a Settings,
    /// 0 for never.
    pub compress_above: usize,
    pub now: Instant,
    pub tally: Tally,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub pushed: u64,
    /// Not pushed, because the reader was slow.
    pub events_skipped: u64,
    pub states_merged: u64,
    pub signals_dropped: u64,
    /// Connections told to sync because a push did not come.
    pub repaired: u64,
    pub bans_changed: bool,
    /// They missed a membership change while logging in. Their subscriptions must be read again.
    pub resubscribe: Vec<Arc<Link>>,
}

/// A frame on its way to any number of connections, which share its bytes.
pub struct Outgoing {
    plain: Bytes,
    deflated: OnceCell<Bytes>,
    class: Class,
}

impl Outgoing {
    pub fn new(frame: Bytes, class: Class) -> Self {
        Self { plain: frame, deflated: OnceCell::new(), class }
    }

    /// Copies the frame out of its batch, which a slow reader would otherwise keep alive whole.
    pub fn detached(frame: &[u8], class: Class) -> Self {
        Self::new(Bytes::copy_from_slice(frame), class)
    }
}

impl From<&Frame> for Outgoing {
    fn from(frame: &Frame) -> Self {
        let class = match frame.class() {
            FrameClass::State => Class::State { key: frame.key, revision: frame.revision },
            FrameClass::Signal => Class::Signal,
            FrameClass::Event | FrameClass::Unspecified => Class::Event,
        };
        Self::detached(&frame.payload, class)
    }
}

impl Context<'_> {
    pub fn push(&mut self, link: &Link, frame: &Outgoing) {
        link.update(|state| self.queue(link, state, frame));
    }

    /// For callers that hold the link's state.
    pub fn queue(&mut self, link: &Link, state: &mut State, frame: &Outgoing) {
        if !state.active {
            return;
        }
        let mut bytes = &frame.plain;
        if link.accepts_deflate && (1..bytes.len()).contains(&self.compress_above) {
            let deflated = frame.deflated.get_or_init(|| im_proto::deflate(bytes));
            bytes = if deflated.len() < bytes.len() { deflated } else { bytes };
        }
        let was_well = state.outbox.slow_since().is_none();
        match (state.outbox.push(bytes, frame.class, self.settings, self.now), frame.class) {
            (_, Class::Reply) => {}
            (true, _) => self.tally.pushed += 1,
            (false, Class::Event) => self.tally.events_skipped += 1,
            (false, Class::State { .. }) => self.tally.states_merged += 1,
            (false, Class::Signal) => self.tally.signals_dropped += 1,
        }
        state.recheck |= was_well && state.outbox.slow_since().is_some();
    }
}

/// Which changes were pushed, of those that the journal has not reached yet.
#[derive(Default)]
pub(super) struct Received {
    indexes: BTreeMap<(u32, u64), Vec<u32>>,
    /// For each partition, how far the journal has been followed.
    followed: BTreeMap<u32, u64>,
}

impl Registry {
    /// Delivers a push.
    pub fn deliver(&mut self, entry: &Entry, context: &mut Context) {
        let followed = self.received.followed.get(&entry.partition).copied().unwrap_or(0);
        let is_news = entry.position > followed;
        // The journal has dealt with it, and an old membership change must not undo a newer one.
        if entry.position != 0 && !is_news {
            return;
        }
        if is_news && self.received.indexes.len() < REMEMBERED_ENTRIES {
            let indexes = self.received.indexes.entry((entry.partition, entry.position)).or_default();
            indexes.extend(entry.changes.iter().map(|change| change.index));
        }
        for change in &entry.changes {
            let frames: Vec<_> = change.frames.iter().map(|frame| (frame.origin, Outgoing::from(frame))).collect();
            self.apply(change, context, |link, certain, context| {
                if certain {
                    let wanted = frames.iter().filter(|(origin, _)| *origin != link.id);
                    if wanted.clone().next().is_some() {
                        link.update(|state| wanted.for_each(|(_, frame)| context.queue(link, state, frame)));
                    }
                } else if is_news {
                    link.request_sync();
                }
            });
        }
    }

    /// Follows the journal by one entry. Entries of a partition must come in order, without gaps.
    pub fn follow(&mut self, entry: &Entry, context: &mut Context) {
        self.received.followed.insert(entry.partition, entry.position);
        let mut pushed = self.received.indexes.remove(&(entry.partition, entry.position)).unwrap_or_default();
        pushed.sort_unstable();
        for change in &entry.changes {
            let missed = pushed.binary_search(&change.index).is_err();
            if !missed && change.topic.is_none() {
                continue;
            }
            let mut unchained = Vec::new();
            self.apply(change, context, |link, certain, context| {
                if !certain {
                    unchained.push(link.clone());
                } else if missed {
                    context.tally.repaired += 1;
                    link.request_sync();
                }
            });
            if let Ok(id) = ConversationId::try_from(&change.conversation[..]) {
                unchained.iter().for_each(|link| self.topics.unsubscribe(id, link.id));
            }
            context.tally.resubscribe.extend(unchained);
        }
    }

    /// Starts following the journal afresh, from these positions.
    pub fn follow_from(&mut self, positions: &[u64]) {
        self.received = Received { indexes: BTreeMap::new(), followed: (0..).zip(positions.iter().copied()).collect() };
    }

    /// Carries out a change, and visits each connection in its audience with whether it certainly belongs there.
    fn apply(&mut self, change: &Change, context: &mut Context, mut visit: impl FnMut(&Arc<Link>, bool, &mut Context)) {
        match &change.control {
            Some(Control::Disconnect(order)) => self.disconnect(order),
            Some(Control::Unwatch(pair)) => {
                self.unwatch(&pair.first, &pair.second);
                self.unwatch(&pair.second, &pair.first);
            }
            Some(Control::BansChanged(_)) => context.tally.bans_changed = true,
            Some(Control::Everyone(_)) => {
                self.links().filter(|link| link.user.as_device().is_none()).for_each(|link| visit(link, true, context));
            }
            None => {}
        }
        change.users.iter().flat_map(|user| self.links_of(user)).for_each(|link| visit(link, true, context));
        if let (Some(topic), Ok(id)) = (&change.topic, ConversationId::try_from(&change.conversation[..])) {
            self.admit_joined(id, topic, change.last_seq);
            self.topics.audience(id, topic, change.last_seq).for_each(|(link, certain)| visit(link, certain, context));
            if !topic.joined.is_empty() || !topic.left.is_empty() {
                self.drop_left(id, topic, change.last_seq);
            }
        }
    }
}

//! The online members of large groups.
//!
//! Every change names the membership change before it (`roster_seq`), which chains them. A
//! connection gets an event only if its membership is known as far as that link of the chain. So a
//! lost or late removal can delay an event, but never show it to someone who is out.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use im_proto::{
    ConversationId,
    internal::{Subscription, Topic},
};

use super::Registry;
use crate::link::Link;

#[derive(Default)]
pub(super) struct Topics {
    members: HashMap<ConversationId, HashMap<u64, Member>>,
    by_link: HashMap<u64, HashSet<ConversationId>>,
}

struct Member {
    link: Arc<Link>,
    /// Events up to here are not for pushing: the client syncs them, or was not a member.
    after: u64,
    /// Known to have been a member when this was the last event.
    verified: u64,
}

impl Topics {
    /// Returns whether this is news.
    fn subscribe(&mut self, id: ConversationId, link: &Arc<Link>, after: u64, verified: u64) -> bool {
        let members = self.members.entry(id).or_default();
        let is_news = members.get(&link.id).is_none_or(|member| member.verified < verified);
        if is_news {
            members.insert(link.id, Member { link: link.clone(), after, verified });
            self.by_link.entry(link.id).or_default().insert(id);
        }
        is_news
    }

    pub fn unsubscribe(&mut self, id: ConversationId, link: u64) {
        if let Some(members) = self.members.get_mut(&id) {
            members.remove(&link);
            if members.is_empty() {
                self.members.remove(&id);
            }
        }
        self.by_link.entry(link).and_modify(|topics| _ = topics.remove(&id));
    }

    /// The connections that may be members at `seq`, each with whether that is certain.
    pub fn audience(&self, id: ConversationId, topic: &Topic, seq: u64) -> impl Iterator<Item = (&Arc<Link>, bool)> {
        let members = self.members.get(&id).into_iter().flat_map(HashMap::values);
        members
            .filter(move |member| member.after < seq)
            .map(|member| (&member.link, member.verified >= topic.roster_seq))
    }

    pub fn forget(&mut self, link: u64) {
        self.by_link.remove(&link).into_iter().flatten().for_each(|id| self.unsubscribe(id, link));
    }

    pub fn holds(&self, link: u64) -> usize {
        self.by_link.get(&link).map_or(0, HashSet::len)
    }

    pub fn shrink(&mut self) {
        self.members.values_mut().for_each(HashMap::shrink_to_fit);
        self.members.shrink_to_fit();
        self.by_link.shrink_to_fit();
    }
}

impl Registry {
    /// Enters a connection in the topics that the database says its user is in. It must sync afterwards.
    pub fn subscribe(&mut self, link: &Arc<Link>, subscriptions: &[Subscription]) {
        if self.holds(link) {
            for Subscription { conversation, as_of } in subscriptions {
                ConversationId::try_from(&conversation[..])
                    .into_iter()
                    .for_each(|id| _ = self.topics.subscribe(id, link, *as_of, *as_of));
            }
        }
    }

    pub(super) fn holds(&self, link: &Link) -> bool {
        self.links_of(&link.user).iter().any(|held| held.id == link.id)
    }

    /// The first half of a membership change, before its event is forwarded.
    pub(super) fn admit_joined(&mut self, id: ConversationId, topic: &Topic, seq: u64) {
        for link in topic.joined.iter().filter_map(|user| self.users.get(user.as_str())).flatten() {
            if self.topics.subscribe(id, link, seq.saturating_sub(1), seq) {
                // Later events may have been pushed first, when this connection was not yet in their audience.
                link.request_sync();
            }
        }
    }

    /// The second half, after its event is forwarded.
    pub(super) fn drop_left(&mut self, id: ConversationId, topic: &Topic, seq: u64) {
        for link in topic.left.iter().filter_map(|user| self.users.get(user.as_str())).flatten() {
            let member = self.topics.members.get(&id).and_then(|members| members.get(&link.id));
            if member.is_some_and(|member| member.verified < seq) {
                self.topics.unsubscribe(id, link.id);
            }
        }
        for member in self.topics.members.get_mut(&id).into_iter().flat_map(HashMap::values_mut) {
            if member.verified >= topic.roster_seq {
                member.verified = member.verified.max(seq);
            }
        }
    }
}

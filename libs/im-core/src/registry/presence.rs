//! Who watches whose presence.

use std::{hash::BuildHasher as _, sync::Arc};

use foldhash::{HashMap, quality::FixedState};
use im_proto::v1::{Presence, ServerFrame, server_frame::Body};

use super::{Context, Outgoing, Registry};
use crate::{link::Link, outbox::Class};

#[derive(Default)]
pub(super) struct Watchers {
    of_user: HashMap<Arc<str>, HashMap<u64, Arc<Link>>>,
    by_link: HashMap<u64, Vec<Arc<str>>>,
}

impl Watchers {
    fn unwatch(&mut self, user: &str, link: u64) {
        if let Some(watchers) = self.of_user.get_mut(user) {
            watchers.remove(&link);
            if watchers.is_empty() {
                self.of_user.remove(user);
            }
        }
        self.by_link.entry(link).and_modify(|users| users.retain(|watched| **watched != *user));
    }

    pub fn forget(&mut self, link: u64) {
        self.by_link.remove(&link).into_iter().flatten().for_each(|user| self.unwatch(&user, link));
    }

    pub fn holds(&self, link: u64) -> usize {
        self.by_link.get(&link).map_or(0, Vec::len)
    }

    pub fn shrink(&mut self) {
        self.of_user.shrink_to_fit();
        self.by_link.shrink_to_fit();
    }
}

impl Registry {
    /// Replaces the users that a connection watches.
    pub fn watch<'a>(&mut self, link: &Arc<Link>, users: impl Iterator<Item = &'a str>) {
        self.watchers.forget(link.id);
        for user in users.filter(|_| link.state.lock().active).map(Arc::<str>::from) {
            if self.watchers.of_user.entry(user.clone()).or_default().insert(link.id, link.clone()).is_none() {
                self.watchers.by_link.entry(link.id).or_default().push(user);
            }
        }
    }

    pub fn watched_users(&self) -> Vec<Arc<str>> {
        self.watchers.of_user.keys().cloned().collect()
    }

    /// Tells the user's watchers, or `only` one of them.
    pub fn announce(&self, presence: Presence, only: Option<u64>, context: &mut Context) {
        let Some(watchers) = self.watchers.of_user.get(presence.user.as_str()) else { return };
        let class = Class::State { key: FixedState::default().hash_one(&presence.user), revision: 0 };
        let frame = Outgoing::new(ServerFrame::push(Body::Presence(presence)), class);
        match only {
            Some(link) => watchers.get(&link).into_iter().for_each(|link| context.push(link, &frame)),
            None => watchers.values().for_each(|link| context.push(link, &frame)),
        }
    }

    pub(super) fn unwatch(&mut self, watcher: &str, user: &str) {
        self.users.get(watcher).into_iter().flatten().for_each(|link| self.watchers.unwatch(user, link.id));
    }
}

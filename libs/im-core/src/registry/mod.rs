//! The connection manager: who is connected to this gateway, and what reaches whom.

mod delivery;
mod presence;
#[cfg(test)]
mod tests;
mod topics;

use std::sync::Arc;

use foldhash::HashMap;
use im_proto::{
    UserId,
    internal::Disconnect,
    v1::{Close, CloseReason},
};

pub use self::delivery::{Context, Outgoing, Tally};
use self::{delivery::Received, presence::Watchers, topics::Topics};
use crate::link::Link;

#[derive(Default)]
pub struct Registry {
    users: HashMap<UserId, Vec<Arc<Link>>>,
    topics: Topics,
    watchers: Watchers,
    received: Received,
}

impl Registry {
    /// Comes before the check for revocation, so that one which commits after that check finds the link.
    pub fn add(&mut self, link: Arc<Link>) {
        let links = self.users.entry(link.user.clone()).or_default();
        links.reserve_exact(1);
        links.push(link);
    }

    /// Completes a login. Replaces the device's older connection here, or refuses one device too many.
    /// `instance` is `Login.instance`.
    pub fn activate(&mut self, link: &Link, instance: &str, max_devices: u32) -> bool {
        let others = self.links_of(&link.user).iter().filter(|other| other.id != link.id && other.state.lock().active);
        let (same, different): (Vec<_>, Vec<_>) = others.partition(|other| other.device == link.device);
        if same.is_empty() && different.len() >= max_devices as usize {
            return false;
        }
        let mut state = link.state.lock();
        state.active = state.close.is_none();
        if state.active {
            same.into_iter().for_each(|old| old.close(replaced(instance)));
        }
        true
    }

    /// Removes this very link, never a newer one of the same device.
    pub fn remove(&mut self, link: &Link) {
        link.state.lock().active = false;
        if let Some(links) = self.users.get_mut(&link.user) {
            links.retain(|other| other.id != link.id);
            if links.is_empty() {
                self.users.remove(&link.user);
            }
        }
        self.topics.forget(link.id);
        self.watchers.forget(link.id);
    }

    pub fn links_of(&self, user: &str) -> &[Arc<Link>] {
        self.users.get(user).map_or(&[], Vec::as_slice)
    }

    pub fn links(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.users.values().flatten()
    }

    pub fn online_users(&self) -> usize {
        self.users.len()
    }

    /// Closes a connection whose device has connected again elsewhere.
    pub fn evict(&self, user: &str, connection: u64, instance: &str) {
        self.links_of(user).iter().filter(|link| link.id == connection).for_each(|link| link.close(replaced(instance)));
    }

    /// Has the user's connections show that they are alive, or go.
    pub fn probe(&self, user: &str) {
        self.links_of(user).iter().for_each(|link| link.update(|state| (state.probed, state.recheck) = (true, true)));
    }

    fn disconnect(&self, order: &Disconnect) {
        let named =
            self.links_of(&order.user).iter().filter(|link| order.device.is_empty() || *link.device == order.device);
        for link in named {
            // An order can arrive late, or twice: it spares those who came after it.
            let (born, message) = match order.reason() {
                CloseReason::TokenRevoked => (link.state.lock().issued_at, "the token has been revoked"),
                _ => (link.since, "an operator has closed this connection"),
            };
            if born <= order.at {
                link.close(Close::new(order.reason(), message));
            }
        }
    }

    /// Removes the links whose task has gone without doing so, returns them, and gives memory back.
    pub fn sweep(&mut self) -> Vec<Arc<Link>> {
        let orphaned = |link: &&Arc<Link>| {
            Arc::strong_count(link) == 1 + self.topics.holds(link.id) + self.watchers.holds(link.id)
        };
        let orphans: Vec<_> = self.links().filter(orphaned).cloned().collect();
        orphans.iter().for_each(|link| self.remove(link));
        self.users.shrink_to_fit();
        self.topics.shrink();
        self.watchers.shrink();
        orphans
    }
}

fn replaced(instance: &str) -> Close {
    Close { replaced_by: instance.to_owned(), ..Close::new(CloseReason::Replaced, "this device has connected again") }
}

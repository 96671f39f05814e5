//! Updates that wait for the app, bounded however slow the app is.

use std::{collections::VecDeque, task::Waker};

use crate::Update;

/// Past this, events are left in the log and signals are dropped.
const ROOM: usize = 2_048;
/// Past this, anything but an event is dropped, and fetched again once the app has caught up.
const LIMIT: usize = 4 * ROOM;

#[allow(clippy::large_enum_variant, reason = "nearly every item is an update")]
pub(super) enum Item {
    Update(Update),
    /// All that a sync brought is ahead of this, so its token can now be saved.
    Synced(String),
}

#[derive(Default)]
pub(super) struct Inbox {
    items: VecDeque<Item>,
    waker: Option<Waker>,
    overflowed: bool,
    closed: bool,
}

impl Inbox {
    pub fn push(&mut self, update: Update) {
        match update {
            Update::Signal(_) if !self.has_room() => {}
            Update::Event(_) | Update::Skipped(..) | Update::Restored(..) | Update::Reset => {
                self.push_item(Item::Update(update))
            }
            _ if self.items.len() >= LIMIT => self.overflowed = true,
            _ => self.push_item(Item::Update(update)),
        }
    }

    pub fn push_item(&mut self, item: Item) {
        if !self.closed {
            self.items.push_back(item);
            self.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    pub fn pop(&mut self, waker: &Waker) -> Option<Item> {
        let item = self.items.pop_front();
        self.waker = item.is_none().then(|| waker.clone());
        item
    }

    pub fn has_room(&self) -> bool {
        !self.closed && self.items.len() < ROOM
    }

    /// Whether the last pop has made room.
    pub fn has_just_drained(&self) -> bool {
        self.items.len() + 1 == ROOM
    }

    /// Whether updates were dropped, once there is room for them again.
    pub fn take_overflow(&mut self) -> bool {
        self.has_room() && std::mem::take(&mut self.overflowed)
    }

    /// Takes out what refers to positions that no longer mean anything.
    pub fn drop_log(&mut self) {
        self.items
            .retain(|item| !matches!(item, Item::Synced(_) | Item::Update(Update::Event(_) | Update::Skipped(..))));
    }

    pub fn close(&mut self) {
        (self.closed, self.items) = (true, VecDeque::new());
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

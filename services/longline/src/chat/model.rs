//! What the terminal client knows.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use im_client::{ConversationId, Update};
use im_proto::v1::{self, Event, content::Kind};

const TYPING_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Model {
    pub user: String,
    pub online: bool,
    pub notice: String,
    pub input: String,
    /// Messages that have no ack yet.
    pub unsent: usize,
    pub selected: String,
    /// Lines up from the newest.
    pub scroll: usize,
    /// The view has reached the oldest event that is loaded.
    pub at_top: bool,
    rooms: HashMap<String, Room>,
    /// Those whose state, such as the unread count, is to be asked for.
    stale: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Room {
    pub state: v1::Conversation,
    pub events: BTreeMap<u64, Event>,
    pub typing: BTreeMap<String, Instant>,
    history: History,
    read: u64,
}

#[derive(Default, PartialEq)]
enum History {
    #[default]
    Unopened,
    Loading,
    MoreBefore(u64),
    Whole,
}

impl Room {
    pub fn title(&self) -> &str {
        let name =
            self.state.group.as_ref().and_then(|group| group.profile.as_ref()).map(|profile| profile.name.as_str());
        self.state
            .direct
            .as_ref()
            .map(|direct| direct.peer.as_str())
            .or(name)
            .filter(|name| !name.is_empty())
            .unwrap_or("(group)")
    }

    /// Edits and recalls change their message, and are not shown themselves.
    fn add(&mut self, event: Event) {
        let (target, text) = match event.kind() {
            Some(Kind::Edit(edit)) if event.replaced_by == 0 && !event.recalled => {
                (edit.target, Some(format!("{} (edited)", edit.text)))
            }
            Some(Kind::Edit(_)) => return,
            Some(Kind::Recall(recall)) => (recall.target, None),
            _ => return drop(self.events.insert(event.seq, event)),
        };
        if let Some(message) = self.events.get_mut(&target) {
            (message.recalled, message.content) = (text.is_none(), Some(v1::Content::text(text.unwrap_or_default())));
        }
    }
}

impl Model {
    pub fn apply(&mut self, update: Update, now: Instant) {
        match update {
            Update::Connected(welcome) => (self.user, self.online, self.notice) = (welcome.user, true, String::new()),
            Update::Disconnected(close) => (self.online, self.notice) = (false, close.to_string()),
            Update::Conversation(state) => self.describe(state),
            Update::Marks(marks) => _ = self.stale.insert(marks.conversation),
            Update::Event(event) => {
                self.stale.insert(event.conversation.clone());
                let room = self.rooms.entry(event.conversation.clone()).or_default();
                room.typing.remove(&event.sender);
                room.state.last_seq = room.state.last_seq.max(event.seq);
                room.add(event);
            }
            Update::Receipt(receipt) => {
                if let Some(direct) =
                    self.rooms.get_mut(&receipt.conversation).and_then(|room| room.state.direct.as_mut())
                {
                    direct.peer_delivered = direct.peer_delivered.max(receipt.delivered);
                    direct.peer_read = direct.peer_read.max(receipt.read);
                }
            }
            Update::Signal(signal) if signal.r#type == "typing" && signal.sender != self.user => {
                self.rooms
                    .entry(signal.conversation)
                    .and_modify(|room| _ = room.typing.insert(signal.sender, now + TYPING_TIME));
            }
            Update::CaughtUp if self.selected.is_empty() => self.select_next(0),
            Update::Reset => self.rooms.clear(),
            _ => {}
        }
    }

    pub fn describe(&mut self, mut state: v1::Conversation) {
        let room = self.rooms.entry(state.conversation.clone()).or_default();
        // The answer can be older than our own read mark.
        if room.read >= state.last_seq {
            (state.unread, state.mentioned) = (0, false);
        }
        room.state = state;
    }

    pub fn add_history(&mut self, page: v1::Page) {
        let room = self.rooms.entry(page.conversation).or_default();
        room.history = if page.more_before { History::MoreBefore(page.first_seq) } else { History::Whole };
        page.events.into_iter().chain(page.edits).for_each(|event| room.add(event));
    }

    /// Newest first.
    pub fn rooms(&self) -> Vec<(&String, &Room)> {
        let mut rooms: Vec<_> = self.rooms.iter().collect();
        rooms.sort_by_key(|(id, room)| (std::cmp::Reverse(room.state.active_at), *id));
        rooms
    }

    pub fn room(&self) -> Option<&Room> {
        self.rooms.get(&self.selected)
    }

    pub fn select(&mut self, id: String) {
        (self.selected, self.scroll) = (id, 0);
    }

    pub fn select_next(&mut self, step: isize) {
        let rooms = self.rooms();
        let index = rooms.iter().position(|(id, _)| **id == self.selected).map_or(0, |index| index as isize + step);
        if let Some((id, _)) = index.checked_rem_euclid(rooms.len() as isize).map(|index| rooms[index as usize]) {
            self.select(id.clone());
        }
    }

    pub fn open_direct(&mut self, peer: &str) {
        let id = ConversationId::direct(&self.user, peer).to_string();
        let direct = Some(v1::Direct { peer: peer.to_owned(), ..v1::Direct::default() });
        let state = v1::Conversation { direct, active_at: im_proto::now_ms(), ..v1::Conversation::default() };
        self.rooms.entry(id.clone()).or_insert(Room { state, ..Room::default() });
        self.select(id);
    }

    pub fn take_stale(&mut self) -> HashSet<String> {
        std::mem::take(&mut self.stale)
    }

    pub fn wanted_history(&mut self) -> Option<v1::History> {
        let room = self.rooms.get_mut(&self.selected).filter(|room| room.state.last_seq > 0)?;
        let before = match room.history {
            History::Unopened => None,
            History::MoreBefore(seq) if self.at_top => Some(seq),
            _ => return None,
        };
        room.history = History::Loading;
        Some(v1::History { conversation: self.selected.clone(), before, ..v1::History::default() })
    }

    /// The read mark to send for the conversation on the screen, if it has moved.
    pub fn read_selected(&mut self) -> Option<(String, u64)> {
        let room =
            self.rooms.get_mut(&self.selected).filter(|room| room.read < room.state.last_seq && self.scroll == 0)?;
        (room.read, room.state.unread, room.state.mentioned) = (room.state.last_seq, 0, false);
        Some((self.selected.clone(), room.read))
    }

    /// Returns whether anyone has stopped.
    pub fn expire_typing(&mut self, now: Instant) -> bool {
        self.rooms
            .get_mut(&self.selected)
            .is_some_and(|room| room.typing.extract_if(.., |_, until| *until <= now).count() > 0)
    }
}

//! Random operations in random batches, beside a model that keeps everything and counts by looking.

use std::collections::{BTreeMap, BTreeSet};

use im_proto::ConversationId;
use rand::{RngExt as _, SeedableRng as _, rngs::StdRng, seq::IndexedRandom as _};

use super::*;

on_both_stores!(devices_end_up_with_what_the_model_has);

const SEEDS: u64 = 12;
const BATCHES: usize = 60;

#[derive(Default)]
struct Room {
    id: String,
    /// Empty in a direct conversation.
    owner: String,
    members: BTreeSet<String>,
    log: Vec<Entry>,
    /// For each user: up to where nothing is unread, and up to where they have cleared.
    cursors: BTreeMap<String, (u64, u64)>,
    reactions: BTreeSet<(u64, String)>,
}

#[derive(Default)]
struct Entry {
    sender: String,
    audience: BTreeSet<String>,
    is_message: bool,
    recalled: bool,
    /// The body that this event holds now, and the message that it belongs to.
    body: (String, u64),
    mentions: Vec<String>,
}

impl Room {
    fn sees(&self, user: &str, seq: u64) -> bool {
        let entry = seq.checked_sub(1).and_then(|index| self.log.get(index as usize));
        entry.is_some_and(|entry| entry.audience.contains(user)) && seq > self.cursor(user).1
    }

    fn cursor(&self, user: &str) -> (u64, u64) {
        self.cursors.get(user).copied().unwrap_or_default()
    }

    fn end(&self, user: &str) -> u64 {
        self.log.iter().rposition(|entry| entry.audience.contains(user)).map_or(0, |index| index as u64 + 1)
    }

    /// The sender of a message that the user can refer to.
    fn author(&self, user: &str, seq: u64) -> Option<String> {
        let entry = self.sees(user, seq).then(|| &self.log[seq as usize - 1])?;
        (entry.is_message && !entry.recalled).then(|| entry.sender.clone())
    }

    fn blank(&mut self, message: u64) {
        self.log.iter_mut().filter(|entry| entry.body.1 == message).for_each(|entry| entry.body.0.clear());
    }

    /// The seq that the event gets, or `None` if it is refused.
    fn append(&mut self, user: &str, content: &Kind) -> Option<u64> {
        self.members.get(user)?;
        let (seq, is_owner) = (self.log.len() as u64 + 1, user == self.owner);
        let mut entry = Entry { sender: user.into(), audience: self.members.clone(), ..Entry::default() };
        match content {
            Kind::Message(message) => {
                (entry.is_message, entry.body, entry.mentions) =
                    (true, (message.text.clone(), seq), message.mentions.clone());
            }
            Kind::Edit(edit) => {
                self.author(user, edit.target).filter(|author| author == user)?;
                self.blank(edit.target);
                entry.body = (edit.text.clone(), edit.target);
            }
            Kind::Recall(recall) => {
                self.author(user, recall.target).filter(|author| author == user || is_owner)?;
                self.blank(recall.target);
                self.log[recall.target as usize - 1].recalled = true;
            }
            Kind::Reaction(reaction) => {
                self.author(user, reaction.target)?;
                let key = (reaction.target, user.to_owned());
                if reaction.remove { self.reactions.remove(&key) } else { self.reactions.insert(key) }.then_some(())?;
            }
            Kind::MembersAdded(list) => {
                let new = &list.users[0];
                (is_owner && self.members.insert(new.clone())).then_some(())?;
                entry.audience.insert(new.clone());
                self.cursors.entry(new.clone()).or_default().0 = seq;
            }
            Kind::MembersRemoved(list) => {
                let old = &list.users[0];
                let allowed = !self.owner.is_empty() && *old != self.owner && (is_owner || old == user);
                (allowed && self.members.remove(old)).then_some(())?;
            }
            _ => unreachable!(),
        }
        self.log.push(entry);
        Some(seq)
    }

    fn mark(&mut self, user: &str, mark: &v1::Mark) -> Option<u64> {
        let end = Some(self.end(user)).filter(|end| *end > 0)?;
        let (seen, cleared) = self.cursors.entry(user.into()).or_default();
        (*seen, *cleared) = (mark.read.max(mark.cleared).min(end).max(*seen), mark.cleared.min(end).max(*cleared));
        Some(0)
    }

    fn unread(&self, user: &str) -> (u64, bool) {
        let after = self.log[self.cursor(user).0 as usize..].iter();
        let unread = after.filter(|entry| {
            entry.is_message && !entry.recalled && entry.sender != user && entry.audience.contains(user)
        });
        (unread.clone().count() as u64, unread.flat_map(|entry| &entry.mentions).any(|name| name == user))
    }
}

/// Learns only by syncing and fetching, as an SDK does.
#[derive(Default)]
struct Device {
    user: String,
    token: String,
    conversations: BTreeMap<String, (v1::Conversation, u64)>,
}

impl Device {
    async fn catch_up(&mut self, chat: &Chat, rooms: &[Room]) {
        let changes = chat.sync(&self.user, &self.token).await;
        self.token = changes.token;
        for summary in changes.conversations {
            let id = summary.conversation.clone();
            let (known, position) = self.conversations.entry(id.clone()).or_default();
            *known = summary;
            let positions = vec![v1::Position { conversation: id.clone(), after: *position }];
            let mut found: v1::Pages =
                chat.query(&self.user, query::Kind::Fetch(v1::Fetch { positions })).await.unwrap();
            let (page, room) = (found.pages.remove(0), rooms.iter().find(|room| room.id == id).unwrap());
            let got = page.events.iter().map(|event| match event.kind().unwrap() {
                Kind::Message(v1::Message { text, .. }) | Kind::Edit(v1::Edit { text, .. }) => {
                    (event.seq, &*event.sender, &**text)
                }
                _ => (event.seq, &*event.sender, ""),
            });
            let visible = (1..).zip(&room.log).filter(|(seq, _)| *seq > *position && room.sees(&self.user, *seq));
            let expected = visible.map(|(seq, entry)| (seq, &*entry.sender, &*entry.body.0));
            assert_eq!(got.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "the events of {}", self.user);
            *position = page.last_seq;
        }
        for room in rooms {
            let (known, position) = self.conversations.get(&room.id).cloned().unwrap_or_default();
            assert_eq!(position, room.end(&self.user), "the position of {}", self.user);
            assert_eq!((known.unread, known.mentioned), room.unread(&self.user), "unread for {}", self.user);
            let members =
                if !room.owner.is_empty() && room.members.contains(&self.user) { room.members.len() } else { 0 };
            assert_eq!(known.group.map_or(0, |group| group.member_count as usize), members);
        }
    }
}

async fn devices_end_up_with_what_the_model_has(chat: Chat) {
    let mut outcomes = BTreeSet::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let users: Vec<_> = (0..4).map(|number| format!("{seed}-{number}")).collect();
        let mut rooms = open_rooms(&chat, &users).await;
        let device = |user: &String| Device { user: user.clone(), ..Device::default() };
        let mut devices: Vec<_> = users.iter().chain(&users).map(device).collect();

        for _ in 0..BATCHES {
            let (mut commands, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..random.random_range(1..10) {
                let (user, pick) = (users.choose(&mut random).unwrap(), random.random_range(0..rooms.len()));
                let command = random_command(&mut random, &rooms[pick], &users);
                let (kind, outcome) = match &command {
                    command::Kind::Send(v1::Send { content: Some(v1::Content { kind: Some(content) }), .. }) => {
                        (content.name(), rooms[pick].append(user, content))
                    }
                    command::Kind::Mark(mark) => ("mark", rooms[pick].mark(user, mark)),
                    _ => unreachable!(),
                };
                outcomes.insert((kind, outcome.is_some()));
                expected.push(outcome);
                commands.push((actor(user), command));
            }
            let replies = chat.batch(commands.clone()).await.into_iter();
            let got = replies.map(|reply| reply.ok().map(|reply| Ack::try_from(reply).map_or(0, |ack| ack.seq)));
            assert_eq!(got.collect::<Vec<_>>(), expected, "{commands:#?}");
            let pick = random.random_range(0..devices.len());
            devices[pick].catch_up(&chat, &rooms).await;
        }

        for device in devices.iter_mut().chain(&mut users.iter().map(device).collect::<Vec<_>>()) {
            device.catch_up(&chat, &rooms).await;
        }
        for room in rooms.iter().filter(|room| !room.owner.is_empty()) {
            let members = chat.members(&room.owner, &room.id, Default::default()).await;
            assert_eq!(BTreeSet::from_iter(members), room.members);
        }
    }
    assert_eq!(outcomes.len(), 14, "each kind of operation has been both allowed and refused: {outcomes:?}");
}

/// A direct conversation, a small group, and a group that is large enough to be a topic.
async fn open_rooms(chat: &Chat, users: &[String]) -> Vec<Room> {
    let id = ConversationId::direct(&users[0], &users[1]).to_string();
    let mut rooms = vec![Room { id, members: users[..2].iter().cloned().collect(), ..Room::default() }];
    chat.send(&users[0], &format!("@{}", users[1]), text("first")).await;
    rooms[0].append(&users[0], &text("first"));
    for (owner, crowd) in [(&users[0], 0), (&users[1], 40)] {
        let members: BTreeSet<_> = users[..3].iter().cloned().chain((0..crowd).map(|n| format!("crowd{n}"))).collect();
        let id = chat.group(owner, &Vec::from_iter(members.iter().map(String::as_str)), Default::default()).await;
        let log = vec![Entry { sender: owner.clone(), audience: members.clone(), ..Entry::default() }];
        rooms.push(Room { id, owner: owner.clone(), members, log, ..Room::default() });
    }
    rooms
}

fn random_command(random: &mut StdRng, room: &Room, users: &[String]) -> command::Kind {
    let other = users.choose(random).unwrap();
    let recent = (room.log.len() as u64 + 1).saturating_sub(random.random_range(0..12)).max(1);
    let (body, conversation) = (random.random::<u32>().to_string(), room.id.clone());
    let content = match random.random_range(0..24) {
        0..6 => text(&body),
        6..8 => Kind::Message(v1::Message { text: body, mentions: vec![other.clone()], ..Default::default() }),
        8..10 => edit(recent, &body),
        10..13 => recall(recent),
        13..15 => react(recent, "👍", random.random_bool(0.3)),
        15..19 => add(&[other]),
        19 => remove(&[other]),
        20..23 => return command::Kind::Mark(v1::Mark { conversation, read: recent, ..Default::default() }),
        _ => return command::Kind::Mark(v1::Mark { conversation, cleared: recent / 2, ..Default::default() }),
    };
    command::Kind::Send(sending(&room.id, content))
}

//! The rules on each store, with no server between.

/// Makes two tests of each function, which takes a [`Chat`].
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        $(mod $test {
            #[tokio::test]
            async fn on_sqlite() {
                super::$test(super::Chat::sqlite().await).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                super::$test(super::Chat::postgres().await).await;
            }
        })*
    };
}

mod contract;
mod features;
mod formats;
mod model;
mod permissions;

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use im_chat::{Actor, Found, Read, Settings, Store as _, Write};
use im_proto::v1::{self, Ack, Error, Reply, command, content::Kind, query};
use im_store::Database;
use im_tests::{random_name, servers};
use tempfile::TempDir;

struct Chat {
    database: Database,
    settings: Settings,
    /// Unix milliseconds. Tests move it.
    now: AtomicI64,
    _folder: Option<TempDir>,
}

/// `""` is the backend, and `api:NAME` is the backend for that user.
fn actor(name: &str) -> Actor {
    match name.strip_prefix("api:") {
        _ if name.is_empty() => Actor::Backend,
        Some(user) => Actor::Api(user.parse().unwrap()),
        None => Actor::Client(name.parse().unwrap()),
    }
}

/// A place is `@USER`, a conversation's id, or nothing. Gives the fields `conversation` and `to`.
fn place(place: &str) -> (String, String) {
    place.strip_prefix('@').map_or((place.into(), String::new()), |user| (String::new(), user.into()))
}

fn sending(at: &str, content: Kind) -> v1::Send {
    let (conversation, to) = place(at);
    v1::Send { conversation, to, client_msg_id: random_name(), previous: String::new(), content: Some(content.into()) }
}

fn text(text: &str) -> Kind {
    Kind::Message(v1::Message { text: text.into(), ..v1::Message::default() })
}

fn edit(target: u64, text: &str) -> Kind {
    Kind::Edit(v1::Edit { target, text: text.into(), custom: None })
}

fn recall(target: u64) -> Kind {
    Kind::Recall(v1::Recall { target })
}

fn react(target: u64, emoji: &str, remove: bool) -> Kind {
    Kind::Reaction(v1::Reaction { target, emoji: emoji.into(), remove })
}

fn add(users: &[&str]) -> Kind {
    Kind::MembersAdded(users.iter().copied().collect())
}

fn remove(users: &[&str]) -> Kind {
    Kind::MembersRemoved(users.iter().copied().collect())
}

fn befriend(action: v1::FriendAction) -> Kind {
    Kind::Friendship(v1::Friendship { action: action.into(), note: String::new() })
}

impl Chat {
    fn new(database: Database, _folder: Option<TempDir>) -> Self {
        Self { database, settings: Settings::default(), now: 1_800_000_000_000.into(), _folder }
    }

    async fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self::new(Database::sqlite(&folder.path().join("chat.db")).await.unwrap(), Some(folder))
    }

    async fn postgres() -> Self {
        let options = servers::store_options(&servers::new_database().await);
        Self::new(Database::postgres(&options).await.unwrap(), None)
    }

    /// In one transaction.
    async fn batch(&self, commands: Vec<(Actor, command::Kind)>) -> Vec<Result<Reply, Error>> {
        let parse = |(actor, kind)| Write::command(actor, v1::Command { kind: Some(kind) }, &self.settings);
        let parsed = Vec::from_iter(commands.into_iter().map(parse));
        let (writes, clock) = (Vec::from_iter(parsed.iter().flatten().cloned()), || self.now.fetch_add(1, Relaxed));
        let mut done =
            im_chat::commit(&self.database, &writes, &self.settings, clock).await.unwrap().results.into_iter();
        parsed.into_iter().map(|write| write.and_then(|_| Ok(done.next().unwrap()?.reply))).collect()
    }

    async fn command(&self, who: &str, kind: command::Kind) -> Result<Reply, Error> {
        self.batch(vec![(actor(who), kind)]).await.remove(0)
    }

    async fn try_send(&self, who: &str, send: v1::Send) -> Result<Ack, Error> {
        self.command(who, command::Kind::Send(send)).await?.try_into()
    }

    async fn send(&self, who: &str, at: &str, content: Kind) -> Ack {
        self.try_send(who, sending(at, content)).await.unwrap()
    }

    async fn refusal(&self, who: &str, at: &str, content: Kind) -> v1::ErrorCode {
        self.try_send(who, sending(at, content)).await.unwrap_err().code()
    }

    async fn group(&self, who: &str, members: &[&str], settings: v1::GroupCreated) -> String {
        let members = members.iter().map(ToString::to_string).collect();
        self.send(who, "", Kind::GroupCreated(v1::GroupCreated { members, ..settings })).await.conversation
    }

    async fn mark(&self, who: &str, at: &str, mark: v1::Mark) -> v1::Marks {
        let (conversation, to) = place(at);
        let reply = self.command(who, command::Kind::Mark(v1::Mark { conversation, to, ..mark })).await;
        reply.unwrap().try_into().unwrap()
    }

    async fn read(&self, read: Read) -> Result<Found, Error> {
        im_chat::answer(&self.database, &[read], &self.settings, self.now.load(Relaxed)).await.unwrap().remove(0)
    }

    async fn query<T: TryFrom<Reply, Error = Error>>(&self, who: &str, kind: query::Kind) -> Result<T, Error> {
        let found = self.read(Read::Query(actor(who), v1::Query { kind: Some(kind) })).await?;
        Reply::try_from(found).unwrap().try_into()
    }

    async fn history(&self, who: &str, conversation: &str, window: v1::History) -> v1::Page {
        let request = v1::History { conversation: conversation.into(), ..window };
        self.query(who, query::Kind::History(request)).await.unwrap()
    }

    async fn sync(&self, who: &str, token: &str) -> v1::Changes {
        self.query(who, query::Kind::Sync(v1::Sync { token: token.into() })).await.unwrap()
    }

    async fn summary(&self, who: &str, conversation: &str) -> v1::Conversation {
        let request = query::Kind::GetConversations(v1::GetConversations { conversations: vec![conversation.into()] });
        self.query::<v1::Conversations>(who, request).await.unwrap().conversations.remove(0)
    }

    async fn members(&self, who: &str, conversation: &str, filter: v1::ListMembers) -> Vec<String> {
        let (mut request, mut users) = (v1::ListMembers { conversation: conversation.into(), ..filter }, Vec::new());
        loop {
            let page: v1::Members = self.query(who, query::Kind::ListMembers(request.clone())).await.unwrap();
            users.extend(page.members.into_iter().map(|member| member.user));
            request.cursor = page.next;
            if request.cursor.is_empty() {
                return users;
            }
        }
    }
}

fn seqs(page: &v1::Page) -> Vec<u64> {
    page.events.iter().map(|event| event.seq).collect()
}

//! What the app holds.

use std::{future::poll_fn, sync::Arc, time::Instant};

use im_proto::v1::{self, Ack, Content, Error, ErrorCode, Reply, client_frame::Body, command, content, query};
use tokio::sync::{oneshot, watch};

use crate::{
    Options, Update,
    driver::{self, Shared},
    session::random_id,
};

/// Where something is sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// The direct conversation with this user, which need not exist yet.
    User(String),
    Conversation(String),
}

impl Target {
    pub fn user(id: impl Into<String>) -> Self {
        Self::User(id.into())
    }

    pub fn conversation(id: impl Into<String>) -> Self {
        Self::Conversation(id.into())
    }

    /// As the fields `conversation` and `to`.
    fn into_fields(self) -> (String, String) {
        match self {
            Self::User(user) => (String::new(), user),
            Self::Conversation(conversation) => (conversation, String::new()),
        }
    }
}

/// A user's connection. Clones share it, and it closes when the last one is dropped.
///
/// Each method queues its request when it is called, not when it is awaited. So requests keep the
/// order of the calls, and dropping a future does not withdraw its request.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    /// Closed when the driver has ended.
    running: watch::Receiver<()>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.stop();
    }
}

impl Client {
    /// Starts connecting, in a task of its own. Drop the [`Updates`] if the client only sends.
    pub fn connect(options: Options) -> Result<(Self, Updates), Error> {
        let (shared, running) = driver::start(options)?;
        Ok((Self(Arc::new(Handle { shared: shared.clone(), running })), Updates(shared)))
    }

    /// Appends an event: a message, an edit, a reaction, a change to a group, and so on. It is sent
    /// again until the server has stored or refused it.
    pub fn send<C: Into<Content>>(
        &self,
        target: Target,
        content: C,
    ) -> impl Future<Output = Result<Ack, Error>> + use<C> {
        self.enqueue(target, None, content.into())
    }

    /// The same `client_msg_id` in the same conversation gives the first ack again. Such sends
    /// go out two at a time to a conversation, and the others 128.
    pub fn send_with_id(
        &self,
        target: Target,
        client_msg_id: String,
        content: Content,
    ) -> impl Future<Output = Result<Ack, Error>> + use<> {
        self.enqueue(target, Some(client_msg_id), content)
    }

    fn enqueue(
        &self,
        target: Target,
        id: Option<String>,
        content: Content,
    ) -> impl Future<Output = Result<Ack, Error>> + use<> {
        let (may_repeat, client_msg_id) = (id.is_some(), id.unwrap_or_else(random_id));
        let (conversation, to) = target.into_fields();
        let send = v1::Send { conversation, to, client_msg_id, previous: String::new(), content: Some(content) };
        let (responder, outcome) = oneshot::channel();
        self.0.shared.update(|session| session.send(send, may_repeat, responder));
        async { outcome.await.unwrap_or_else(|_| Err(closed())) }
    }

    /// The ack names the new conversation.
    pub fn create_group(&self, group: v1::GroupCreated) -> impl Future<Output = Result<Ack, Error>> + use<> {
        self.send(Target::conversation(""), content::Kind::GroupCreated(group))
    }

    /// Clears unread up to `seq`, on all of the user's devices. It is kept until the server has it.
    pub fn mark_read(&self, conversation: &str, seq: u64) {
        self.0.shared.update(|session| session.mark_read(conversation, seq, Instant::now()));
    }

    /// Pins, mutes, clears or blocks, or moves a cursor and waits for that.
    pub fn mark(&self, target: Target, mark: v1::Mark) -> impl Future<Output = Result<v1::Marks, Error>> + use<> {
        let (conversation, to) = target.into_fields();
        typed(self.command(command::Kind::Mark(v1::Mark { conversation, to, ..mark })))
    }

    pub fn set_profile(&self, profile: v1::Profile) -> impl Future<Output = Result<(), Error>> + use<> {
        let reply = self.command(command::Kind::SetProfile(profile));
        async { reply.await.map(drop) }
    }

    /// Never stored, and not retried: it fails at once while the client is offline.
    pub fn signal(&self, target: Target, signal: v1::Signal) -> impl Future<Output = Result<(), Error>> + use<> {
        let (conversation, to) = target.into_fields();
        let reply = self.call(Body::Signal(v1::Signal { conversation, to, ..signal }));
        async { reply.await.map(drop) }
    }

    /// Receivers show it for 5 s, so call it every 3 s or so.
    pub fn typing(&self, target: Target) {
        drop(self.signal(target, v1::Signal { r#type: "typing".into(), ..v1::Signal::default() }));
    }

    pub fn history(&self, request: v1::History) -> impl Future<Output = Result<v1::Page, Error>> + use<> {
        typed(self.query(query::Kind::History(request)))
    }

    pub fn conversations(
        &self,
        request: v1::ListConversations,
    ) -> impl Future<Output = Result<v1::Conversations, Error>> + use<> {
        typed(self.query(query::Kind::ListConversations(request)))
    }

    /// `None` if the user has no part in it.
    pub fn conversation(&self, id: &str) -> impl Future<Output = Result<Option<v1::Conversation>, Error>> + use<> {
        let found =
            typed(self.query(query::Kind::GetConversations(v1::GetConversations { conversations: vec![id.into()] })));
        async { found.await.map(|mut found: v1::Conversations| found.conversations.pop()) }
    }

    /// Also who has read a message, and who has asked to join.
    pub fn members(&self, request: v1::ListMembers) -> impl Future<Output = Result<v1::Members, Error>> + use<> {
        typed(self.query(query::Kind::ListMembers(request)))
    }

    pub fn contacts(&self, request: v1::ListContacts) -> impl Future<Output = Result<v1::Contacts, Error>> + use<> {
        typed(self.query(query::Kind::ListContacts(request)))
    }

    pub fn profiles(&self, users: v1::Users) -> impl Future<Output = Result<v1::Profiles, Error>> + use<> {
        typed(self.query(query::Kind::GetProfiles(users)))
    }

    /// Replaces the users whose presence is reported, across reconnects. Gives those who may be watched.
    pub fn watch(&self, users: v1::Users) -> impl Future<Output = Result<v1::Users, Error>> + use<> {
        typed(self.query(query::Kind::Watch(users)))
    }

    /// A short-lived link to an attachment of a message that the user may see.
    pub fn link(&self, file: &str) -> impl Future<Output = Result<v1::Link, Error>> + use<> {
        typed(self.query(query::Kind::GetLink(v1::GetLink { file: file.into() })))
    }

    /// While the app is in the background, the backend is still asked to notify the user of what arrives.
    pub fn set_background(&self, background: bool) {
        self.0.shared.update(|session| session.set_background(background));
    }

    /// Takes effect on the open connection, or ends the wait for a token.
    pub fn set_token(&self, token: impl Into<String>) {
        self.0.shared.set_token(token.into());
    }

    /// Connects now: after having been replaced or kicked, or when the network has come back.
    pub fn reconnect(&self) {
        self.0.shared.reconnect();
    }

    /// Saves, and closes the connection for all clones. Unacked sends stay in the storage.
    pub async fn close(self) {
        self.0.shared.stop();
        let _ = self.0.running.clone().changed().await;
    }

    fn command(&self, kind: command::Kind) -> impl Future<Output = Result<Reply, Error>> + use<> {
        self.call(Body::Command(v1::Command { kind: Some(kind) }))
    }

    fn query(&self, kind: query::Kind) -> impl Future<Output = Result<Reply, Error>> + use<> {
        self.call(Body::Query(v1::Query { kind: Some(kind) }))
    }

    fn call(&self, body: Body) -> impl Future<Output = Result<Reply, Error>> + use<> {
        let (responder, outcome) = oneshot::channel();
        self.0.shared.update(|session| session.call(body, responder, Instant::now()));
        async { outcome.await.unwrap_or_else(|_| Err(closed())) }
    }
}

async fn typed<T: TryFrom<Reply, Error = Error>>(
    reply: impl Future<Output = Result<Reply, Error>>,
) -> Result<T, Error> {
    reply.await?.try_into()
}

fn closed() -> Error {
    Error::new(ErrorCode::Unavailable, "the client has been closed")
}

/// What happens, in order. An app that is slow to take these loses nothing: the SDK fetches events later.
pub struct Updates(Arc<Shared>);

impl Updates {
    /// `None` once the client is closed. Safe to cancel.
    ///
    /// An event counts as handed over when this is called again, or the client closes. So an app
    /// that crashes while handling one gets that one again, and never misses it.
    pub async fn next(&mut self) -> Option<Update> {
        poll_fn(|context| self.0.poll_update(context)).await
    }
}

impl Drop for Updates {
    fn drop(&mut self) {
        self.0.update(|session| session.stop_listening());
    }
}

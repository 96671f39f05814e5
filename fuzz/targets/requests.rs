//! Clients' requests, through the rules and SQLite: none panics, and none fails its transaction.

#![no_main]

use std::sync::LazyLock;

use im_chat::{Actor, Read, Settings, Write};
use im_proto::{
    ConversationId,
    v1::{self, ClientFrame, client_frame::Body, command, content, query},
};
use im_store::Database;
use prost::Message as _;
use tokio::runtime::Runtime;

const USERS: [&str; 3] = ["a", "b", "c"];

static WORLD: LazyLock<(Runtime, Database, tempfile::TempDir)> = LazyLock::new(|| {
    let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let database = runtime.block_on(Database::sqlite(&folder.path().join("fuzz.db"))).unwrap();
    (runtime, database, folder)
});

/// No fuzzer guesses a hash, so a one-letter conversation stands for a group of the first user's.
fn aim(body: &mut Body) {
    let conversations = match body {
        Body::Command(v1::Command { kind: Some(command::Kind::Send(send)) }) => {
            if let Some(content::Kind::GroupCreated(_)) =
                send.content.as_ref().and_then(|content| content.kind.as_ref())
            {
                return;
            }
            vec![&mut send.conversation]
        }
        Body::Command(v1::Command { kind: Some(command::Kind::Mark(mark)) }) => vec![&mut mark.conversation],
        Body::Query(v1::Query { kind: Some(kind) }) => match kind {
            query::Kind::History(history) => vec![&mut history.conversation],
            query::Kind::ListMembers(list) => vec![&mut list.conversation],
            query::Kind::GetConversations(get) => get.conversations.iter_mut().collect(),
            query::Kind::Fetch(fetch) => fetch.positions.iter_mut().map(|it| &mut it.conversation).collect(),
            _ => return,
        },
        Body::Signal(signal) => vec![&mut signal.conversation],
        _ => return,
    };
    for conversation in conversations.into_iter().filter(|conversation| conversation.len() == 1) {
        *conversation = ConversationId::group(USERS[0], conversation).to_string();
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let ((runtime, database, _), settings, mut input) = (&*WORLD, Settings::default(), bytes);
    let (mut writes, mut reads) = (Vec::new(), Vec::new());
    while let Ok(ClientFrame { id, body: Some(mut body), .. }) = ClientFrame::decode_length_delimited(&mut input) {
        let actor = Actor::Client(USERS[id as usize % USERS.len()].parse().unwrap());
        aim(&mut body);
        match body {
            Body::Command(command) => writes.extend(Write::command(actor, command, &settings)),
            Body::Query(query) => reads.push(Read::Query(actor, query)),
            Body::Signal(signal) => reads.push(Read::Signal(actor, signal, 0)),
            _ => {}
        }
    }
    runtime.block_on(async {
        if !writes.is_empty() {
            im_chat::commit(database, &writes, &settings, im_proto::now_ms).await.unwrap();
        }
        im_chat::answer(database, &reads, &settings, im_proto::now_ms()).await.unwrap();
    });
});

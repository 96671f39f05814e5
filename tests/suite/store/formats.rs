//! Databases that a release wrote, in `tests/formats`, which every later version must open whole.
//!
//! Each has beside it what that release read from it. To add the current version's:
//! `WRITE_FORMAT=2 tests/run rust formats`.

use std::{fs, path::Path};

use im_chat::{
    Read, Write,
    records::{File, Part},
    write::{devices, files::Purpose},
};
use im_proto::{
    ConversationId,
    internal::{Admit, RawReport},
    v1::{self, FriendAction, command, content::Kind, query},
};
use im_store::Database;
use im_tests::{
    process::{command, output},
    servers,
};
use serde_json::{Value, json};

use super::{Chat, add, befriend, edit, react, recall, remove, text};

const USERS: [&str; 3] = ["alice", "bob", "张三"];

#[tokio::test]
async fn every_stored_format_opens_whole_and_takes_more() {
    let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats");
    if let Ok(version) = std::env::var("WRITE_FORMAT") {
        write_format(&formats.join(version)).await;
    }
    let versions = Vec::from_iter(fs::read_dir(formats).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!versions.is_empty());
    for version in versions {
        let (folder, url) = (tempfile::tempdir().unwrap(), servers::new_database().await);
        fs::copy(version.join("sqlite.db"), folder.path().join("chat.db")).unwrap();
        let restore = format!("psql -q -v ON_ERROR_STOP=1 -f {} {url}", version.join("postgres.sql").display());
        output(command(&restore)).await.unwrap();
        let sqlite = Database::sqlite(&folder.path().join("chat.db")).await.unwrap();
        let postgres = Database::postgres(&servers::store_options(&url)).await.unwrap();
        for (store, database) in [("sqlite", sqlite), ("postgres", postgres)] {
            let chat = Chat::new(database, None);
            let then = serde_json::from_slice(&fs::read(version.join(format!("{store}.json"))).unwrap()).unwrap();
            assert_includes(&read_all(&chat).await, &then, store);
            let retry = v1::Send { client_msg_id: "first".into(), ..super::sending("@bob", text("again")) };
            assert_eq!(chat.try_send("alice", retry).await.unwrap().seq, 1);
            assert_eq!(chat.send("alice", "@bob", text("more")).await.seq, 9);
        }
    }
}

/// Later versions may say more about a thing, but not less.
fn assert_includes(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, then)| assert_includes(&now[key], then, &format!("{path}.{key}")))
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{path}");
            (0..items.len()).for_each(|index| assert_includes(&now[index], &then[index], &format!("{path}[{index}]")));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

async fn read_all(chat: &Chat) -> Value {
    let mut all = json!({});
    for user in USERS {
        let (changes, mut logs) = (chat.sync(user, "").await, Vec::new());
        for found in &changes.conversations {
            logs.push(chat.history(user, &found.conversation, Default::default()).await);
        }
        let contacts: v1::Contacts = chat.query(user, query::Kind::ListContacts(Default::default())).await.unwrap();
        let admission: im_proto::internal::Admission =
            chat.read(Read::Admit(user.parse().unwrap(), Admit::default())).await.unwrap().try_into().unwrap();
        all[user] = json!({
            "conversations": changes.conversations, "profile": changes.profile, "logs": logs, "contacts": contacts,
            "revoked": admission.revoked, "topics": admission.subscriptions.len(),
        });
    }
    let (_, device) = chat.database.devices("", 9).await.unwrap().remove(0);
    let log = chat.history("", &ConversationId::device("pump").to_string(), Default::default()).await;
    all["device"] = json!({ "secret": device.secret, "open_commands": device.commands.len(), "log": log });
    let (id, file) = chat.database.next_file(im_proto::FileId([0; 16])).await.unwrap().unwrap();
    let part = chat.database.file_parts(id, 0).await.unwrap()[0];
    all["file"] = json!([file.attachment(id), file.seq, file.folder, part.start, part.stop, part.attempt]);
    let bans: Vec<im_proto::internal::Ban> = chat.read(Read::Bans).await.unwrap().try_into().unwrap();
    all["bans"] = bans.into_iter().map(|ban| json!([ban.network, ban.reason])).collect();
    all["backlog"] = json!(chat.database.backlog_size("hook").await.unwrap());
    all
}

async fn write_format(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let url = servers::new_database().await;
    let sqlite = Database::sqlite(&folder.join("sqlite.db")).await.unwrap();
    let postgres = Database::postgres(&servers::store_options(&url)).await.unwrap();
    for (store, database) in [("sqlite", sqlite), ("postgres", postgres)] {
        let chat = Chat::new(database, None);
        fill(&chat).await;
        fs::write(folder.join(format!("{store}.json")), read_all(&chat).await.to_string() + "\n").unwrap();
        chat.database.close().await.unwrap();
    }
    fs::remove_file(folder.join("sqlite.lock")).unwrap();
    let dump = output(command(&format!("pg_dump --no-owner --no-privileges {url}"))).await.unwrap();
    // Older clients know neither these commands nor every setting.
    let portable =
        dump.lines().filter(|line| !["\\restrict", "\\unrestrict", "SET "].iter().any(|start| line.starts_with(start)));
    fs::write(folder.join("postgres.sql"), portable.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
}

/// Puts a row into every table.
async fn fill(chat: &Chat) {
    let store = async |write: Write| {
        let committed = im_chat::commit(&chat.database, &[write], &chat.settings, || 1_800_000_000_000).await;
        committed.unwrap().results.remove(0).unwrap();
    };
    let purpose = Purpose::Message { actor: super::actor("alice"), conversation: String::new(), to: "bob".into() };
    let file = File { name: "a.txt".into(), size: 3, expires_at: i64::MAX, folder: 7, ..File::default() };
    let (file, create) = Write::create_file(purpose, file).unwrap();
    store(create).await;
    store(Write::append_to_file(file, "alice".into(), Part { start: 0, stop: 3, attempt: 1 })).await;
    let attachments = vec![v1::Attachment { id: file.to_string(), ..Default::default() }];
    let first = Kind::Message(v1::Message { attachments, mentions: vec!["bob".into()], ..Default::default() });
    chat.try_send("alice", v1::Send { client_msg_id: "first".into(), ..super::sending("@bob", first) }).await.unwrap();
    for content in [
        text("two"),
        text("three"),
        edit(2, "edited 😀"),
        recall(3),
        react(2, "👍", false),
        befriend(FriendAction::Request),
    ] {
        chat.send("alice", "@bob", content).await;
    }
    chat.send("bob", "@alice", befriend(FriendAction::Accept)).await;
    chat.mark("bob", "@alice", v1::Mark { read: 1, pinned: Some(true), ..Default::default() }).await;

    let crowd = Vec::from_iter((0..33).map(|number| number.to_string()));
    let group = chat.group("alice", &Vec::from_iter(crowd.iter().map(String::as_str)), Default::default()).await;
    for content in [add(&USERS[1..]), text("seen"), remove(&["bob"]), text("withheld"), add(&["bob"])] {
        chat.send("alice", &group, content).await;
    }
    chat.command("alice", command::Kind::SetProfile(v1::Profile { name: "Alice".into(), ..Default::default() }))
        .await
        .unwrap();
    store(Write::revoke(USERS[2].parse().unwrap(), String::new()).unwrap()).await;
    store(Write::ban("192.0.2.0/24".parse().unwrap(), "spam".into(), 0).unwrap()).await;

    let report =
        RawReport { boot_id: "b".into(), version: 1, raw: r#"{"data":{"rate":60}}"#.into(), ..Default::default() };
    let order = devices::NewCommand {
        client_msg_id: "c".into(),
        data: "1".into(),
        ttl_ms: 9,
        key: String::new(),
        files: Vec::new(),
    };
    for request in [
        devices::Request::Register("key".to_owned().into()),
        devices::Request::Report(report),
        devices::Request::Command(order),
    ] {
        store(Write::device("pump", request).unwrap()).await;
    }
    chat.database.register_export("hook", 0).await.unwrap();
    let pending = im_chat::read::export::Range { conversation: group.parse().unwrap(), first: 1, last: 3 };
    chat.database.extend_backlog("hook", &[pending], &[]).await.unwrap();
}

//! What every store must do: number, de-duplicate, commit whole, page, sync and keep a journal.

use futures_util::future::join_all;
use im_chat::Facts;
use im_proto::{
    internal::{Positions, ReadJournalRequest, ReadJournalResponse},
    v1::ErrorCode,
};

use super::*;

on_both_stores!(
    writers_at_once_number_without_gaps,
    batches_over_several_partitions_reach_each_ones_journal,
    a_retry_gets_the_first_ack,
    a_send_waits_for_its_previous,
    a_bad_request_fails_alone,
    a_dropped_transaction_leaves_nothing,
    the_journal_names_each_change_until_it_is_trimmed,
    history_pages_every_way_by_count_and_bytes,
    sync_pages_and_then_gives_only_what_changed,
    ids_and_bodies_stay_exactly_as_given,
    times_and_the_recall_window_are_the_servers,
);

async fn writers_at_once_number_without_gaps(chat: Chat) {
    let acks = join_all((0..40).map(|_| chat.send("alice", "@bob", text("hi")))).await;
    let page = chat.history("bob", &acks[0].conversation, Default::default()).await;
    assert_eq!(seqs(&page), Vec::from_iter(1..=40));
    assert!(acks.iter().all(|ack| page.events[ack.seq as usize - 1].id == ack.id));
}

async fn batches_over_several_partitions_reach_each_ones_journal(chat: Chat) {
    let before = journal(&chat, None, None).await.heads;
    // Each batch meets the partitions in another order, which must not be the order of its locks.
    let batch = |first: usize| {
        let peers = (first..first + 20).map(|peer| format!("@u{}", peer % 20));
        chat.batch(peers.map(|peer| (actor("alice"), command::Kind::Send(sending(&peer, text("hi"))))).collect())
    };
    assert!(join_all((0..10).map(batch)).await.iter().flatten().all(Result::is_ok));
    let entries = journal(&chat, before, journal(&chat, None, None).await.heads).await.entries;
    let partitions = chat.database.partitions();
    assert_eq!((entries.len(), entries.iter().map(|entry| entry.changes.len()).sum()), (10 * partitions, 200));
    for (entry, change) in entries.iter().flat_map(|entry| entry.changes.iter().map(move |change| (entry, change))) {
        let home = usize::from(change.conversation[0]) * partitions / 256;
        assert_eq!((entry.partition as usize, entry.position), (home, change.last_seq));
    }
}

async fn journal(chat: &Chat, after: Option<Positions>, through: Option<Positions>) -> ReadJournalResponse {
    chat.read(Read::Journal(ReadJournalRequest { after, through })).await.unwrap().try_into().unwrap()
}

async fn a_retry_gets_the_first_ack(chat: Chat) {
    let group = chat.group("alice", &["bob"], Default::default()).await;
    let send = sending(&group, text("first"));
    let twice = chat.batch(vec![(actor("bob"), command::Kind::Send(send.clone())); 2]).await;
    let first = Ack::try_from(twice[0].clone().unwrap()).unwrap();
    assert_eq!((first.seq, &twice[0]), (2, &twice[1]));

    chat.send("alice", &group, remove(&["bob"])).await;
    let reworded = v1::Send { content: Some(text("second").into()), ..send.clone() };
    assert_eq!(chat.try_send("bob", reworded).await, Ok(first));
    assert_eq!(chat.try_send("alice", send).await.unwrap().seq, 4, "another sender's id is their own");
}

async fn a_send_waits_for_its_previous(chat: Chat) {
    let first = sending("@bob", text("1"));
    let second = v1::Send { previous: first.client_msg_id.clone(), ..sending("@bob", text("2")) };
    let early = chat.try_send("alice", second.clone()).await.unwrap_err();
    assert!(early.code() == ErrorCode::OutOfOrder && early.retry_after_ms > 0);
    let both = chat.batch([first, second].map(|send| (actor("alice"), command::Kind::Send(send))).into()).await;
    assert_eq!(both.into_iter().map(|reply| Ack::try_from(reply.unwrap()).unwrap().seq).collect::<Vec<_>>(), [1, 2]);
}

async fn a_bad_request_fails_alone(chat: Chat) {
    let group = chat.group("alice", &[], Default::default()).await;
    let requests = [("alice", text("1")), ("eve", text("no")), ("alice", recall(99)), ("alice", text("2"))];
    let batch = requests.map(|(who, content)| (actor(who), command::Kind::Send(sending(&group, content))));
    let outcomes = chat.batch(batch.into()).await.into_iter().map(|reply| reply.and_then(Ack::try_from));
    let outcomes: Vec<_> = outcomes.map(|outcome| outcome.map(|ack| ack.seq).map_err(|error| error.code())).collect();
    assert_eq!(outcomes, [Ok(2), Err(ErrorCode::NotAMember), Err(ErrorCode::NotFound), Ok(3)]);
}

async fn a_dropped_transaction_leaves_nothing(chat: Chat) {
    let position = async || chat.database.write(&[0], &mut Facts::default()).await.unwrap().positions()[0];
    assert_eq!((position().await, position().await), (1, 1));
}

async fn the_journal_names_each_change_until_it_is_trimmed(chat: Chat) {
    let read = async |after, through| journal(&chat, after, through).await;
    let before = read(None, None).await.heads;
    for _ in 0..3 {
        chat.send("alice", "@bob", text("a body")).await;
    }
    let after = read(None, None).await.heads;
    let entries = read(before.clone(), after.clone()).await.entries;
    let changes: Vec<_> = entries.iter().flat_map(|entry| &entry.changes).collect();
    assert_eq!(changes.iter().map(|change| change.last_seq).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(changes.iter().all(|change| change.users == ["alice", "bob"] && change.frames.is_empty()));

    chat.database.trim_journal(entries[0].partition as usize, 1, 100).await.unwrap();
    assert!(read(before, after).await.lost);
}

async fn history_pages_every_way_by_count_and_bytes(chat: Chat) {
    let mut id = String::new();
    for number in 1..=30 {
        id = chat.send("alice", "@bob", text(&"x".repeat(if number > 20 { 32 * 1024 } else { 1 }))).await.conversation;
    }
    let page = async |after, before, around, limit| {
        let page = chat.history("bob", &id, v1::History { after, before, around, limit, ..Default::default() }).await;
        (seqs(&page), page.more_before, page.more)
    };
    assert_eq!(page(Some(0), None, None, 3).await, (vec![1, 2, 3], false, true));
    assert_eq!(page(None, Some(10), None, 2).await, (vec![8, 9], true, true));
    assert_eq!(page(None, None, Some(10), 5).await, (vec![8, 9, 10, 11, 12], true, true));
    assert_eq!(page(None, None, None, 500).await, (vec![28, 29, 30], true, false));
    assert_eq!(page(Some(20), None, None, 500).await, (vec![21, 22, 23], true, true));
    assert_eq!(page(Some(u64::MAX), None, None, 0).await, (vec![], true, false));
}

async fn sync_pages_and_then_gives_only_what_changed(chat: Chat) {
    let write = |peer: usize| (actor(&format!("u{peer}")), command::Kind::Send(sending("@busy", text("hi"))));
    chat.batch((0..450).map(write).collect()).await;
    let (mut changes, mut peers) = (v1::Changes { more: true, ..Default::default() }, Vec::new());
    while changes.more {
        changes = chat.sync("busy", &changes.token).await;
        peers.extend(changes.conversations.iter().map(|found| found.direct.clone().unwrap().peer));
    }
    assert_eq!((peers.len(), std::collections::BTreeSet::from_iter(peers).len()), (450, 450));

    chat.batch([3, 30, 300].map(write).into()).await;
    let next = chat.sync("busy", &changes.token).await;
    assert_eq!(next.conversations.iter().map(|found| found.unread).collect::<Vec<_>>(), [2, 2, 2]);
    assert_eq!(chat.sync("busy", &next.token).await.conversations, []);

    let foreign = chat.sync("busy", &Chat::sqlite().await.sync("busy", "").await.token).await;
    assert!(foreign.reset && foreign.more && chat.sync("busy", "not a token").await.more);
}

async fn ids_and_bodies_stay_exactly_as_given(chat: Chat) {
    let body = "a\0b '; -- \u{feff}\r\n😀";
    let mut conversations = std::collections::BTreeSet::new();
    for (from, to) in [("a:b", "c"), ("a", "b:c"), ("A", "b:c"), ("é", "e\u{301}"), ("'; --", "$1 %s *.>")] {
        let id = chat.send(from, &format!("@{to}"), text(body)).await.conversation;
        let event = chat.history(to, &id, Default::default()).await.events.remove(0);
        assert_eq!((&*event.sender, &*event.message().unwrap().text), (from, body));
        assert!(conversations.insert(id));
    }
    for peer in ["@nul\0", &format!("@{}", "x".repeat(129))] {
        assert_eq!(chat.refusal("alice", peer, text("hi")).await, ErrorCode::Invalid);
    }
}

async fn times_and_the_recall_window_are_the_servers(chat: Chat) {
    const HOUR: i64 = 3_600_000;
    let first = chat.send("alice", "@bob", text("1")).await;
    chat.now.fetch_sub(HOUR, Relaxed);
    let second = chat.send("bob", "@alice", text("2")).await;
    assert_eq!((second.seq, second.at), (2, first.at), "an instance with a slow clock turns no time back");
    chat.send("bob", "@alice", recall(2)).await;
    chat.now.fetch_add(2 * HOUR, Relaxed);
    assert_eq!(chat.refusal("alice", "@bob", recall(1)).await, ErrorCode::TooLate);
}

#[tokio::test]
async fn instances_that_start_together_migrate_once() {
    let url = servers::new_database().await;
    let options = servers::store_options(&url);
    let mut ids = Vec::new();
    for _empty_and_then_migrated in 0..2 {
        let opened = join_all([(); 3].map(|()| Database::postgres(&options))).await;
        ids.extend(opened.into_iter().map(|database| database.unwrap().id().to_owned()));
    }
    assert!(ids.iter().all(|id| *id == ids[0]));
    let migrations = "SELECT count(*) - max(version) FROM refinery_schema_history";
    assert_eq!(servers::count(&url, migrations).await, 0);
    assert_eq!(servers::count(&url, "SELECT count(*) FROM meta").await, 1);
}

#[tokio::test]
async fn a_token_from_before_a_restored_dump_resets_its_client() {
    let (original, restored) = (servers::new_database().await, servers::new_database().await);
    let open = async |url| Chat::new(Database::postgres(&servers::store_options(url)).await.unwrap(), None);
    let token = open(&original).await.sync("bob", "").await.token;
    let mut copy = std::process::Command::new("sh");
    copy.args(["-c", &format!("pg_dump {original} | psql -q {restored}")]);
    im_tests::process::output(copy).await.unwrap();
    assert_eq!(
        [open(&original).await.sync("bob", &token).await.reset, open(&restored).await.sync("bob", &token).await.reset],
        [false, true]
    );
}

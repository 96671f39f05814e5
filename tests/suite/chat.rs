//! What chat pushes as it happens: marks, receipts, signals and presence.

use im_client::{Target, Update};
use im_proto::v1::{self, content::Kind, server_frame::Body};
use im_tests::{
    Deployment, User,
    process::Signal,
    servers::{count, sql},
    sleep_ms, until,
};
use serde_json::json;

on_both_setups!(unread_and_marks_follow_the_user_across_devices);
async fn unread_and_marks_follow_the_user_across_devices(deployment: Deployment) {
    let [one, other] = &deployment.gateways;
    let (phone, bob) = (one.user("alice", "phone").await, other.user("bob", "").await);
    let mut id = String::new();
    for _ in 0..5 {
        id = phone.say(&Target::user("bob"), "hi").await.conversation;
    }
    let laptop = other.user("alice", "laptop").await;
    let unread = async || (phone.unread(&id).await, laptop.unread(&id).await);
    assert_eq!(unread().await, (0, 0));
    phone
        .hears("it is delivered", |update| matches!(update, Update::Receipt(to) if (to.delivered, to.read) == (5, 0)))
        .await;

    bob.say(&Target::user("alice"), "one").await;
    bob.say(&Target::user("alice"), "two").await;
    assert_eq!(unread().await, (2, 2));
    laptop.mark_read(&id, 7);
    phone.hears("the phone has the mark", |update| matches!(update, Update::Marks(marks) if marks.read == 7)).await;
    bob.hears("it is read", |update| matches!(update, Update::Receipt(receipt) if receipt.read == 7)).await;
    assert_eq!(unread().await, (0, 0));

    let mark = v1::Mark { pinned: Some(true), muted: Some(true), cleared: 6, ..Default::default() };
    laptop.mark(Target::conversation(&id), mark).await.unwrap();
    phone.hears("it is pinned", |update| matches!(update, Update::Marks(marks) if marks.pinned && marks.muted)).await;
    let tablet = one.user("alice", "tablet").await;
    assert_eq!((tablet.texts(), tablet.unread(&id).await), (vec!["two".into()], 0));
}

on_both_setups!(a_recalled_body_is_nowhere);
async fn a_recalled_body_is_nowhere(deployment: Deployment) {
    let [one, other] = &deployment.gateways;
    let alice = one.user("alice", "").await;
    let id = deployment.api().group(json!({ "members": ["alice", "bob", "carol"] })).await;
    let storage = im_client::MemoryStorage::default();
    let open_bob = async || User::connect(User::options(other.ws, "bob", "").with_storage(storage.clone())).await;
    let bob = open_bob().await;
    let target = alice.say(&Target::conversation(&id), "regrettable").await.seq;
    bob.has(&["regrettable"]).await;
    bob.client.close().await;
    alice.send(Target::conversation(&id), Kind::Recall(v1::Recall { target })).await.unwrap();

    let (bob, carol) = (open_bob().await, other.user("carol", "").await);
    std::assert_matches!(bob.events()[..], [ref recall] if recall.kind() == Some(&Kind::Recall(v1::Recall { target })));
    assert_eq!(
        Vec::from_iter(carol.events().iter().map(|event| (event.seq, event.recalled))),
        [(1, false), (2, true), (3, false)]
    );
    let mut shown = format!("{:?} {:?}", bob.updates.lock(), carol.updates.lock());
    for path in [
        format!("conversations/{id}"),
        format!("conversations/{id}/events"),
        "users/bob/conversations".into(),
        "users/bob/changes".into(),
    ] {
        shown += &deployment.api().get(&format!("/v1/{path}")).await.to_string();
    }
    assert!(!shown.contains("regrettable"), "{shown}");

    if deployment.is_single() {
        one.signal(Signal::TERM);
        one.exit().await;
        for file in std::fs::read_dir(deployment.site.path("data")).unwrap().map(|entry| entry.unwrap().path()) {
            let bytes = if file.is_file() { std::fs::read(&file).unwrap() } else { Vec::new() };
            assert!(!bytes.windows(11).any(|window| window == b"regrettable"), "{file:?} has it");
        }
    } else {
        let url = &deployment.site.urls.database;
        let tables = sql(url).await.unwrap().query("SELECT relname::text FROM pg_stat_user_tables", &[]).await.unwrap();
        for table in tables.iter().map(|row| row.get::<_, String>(0)) {
            let rows =
                format!("SELECT count(*) FROM {table} AS t WHERE strpos(t::text, encode('regrettable', 'hex')) > 0");
            assert_eq!(count(url, &rows).await, 0, "{table} has it");
        }
    }
}

on_both_setups!(a_friend_request_and_its_answer_wait_for_the_login);
async fn a_friend_request_and_its_answer_wait_for_the_login(deployment: Deployment) {
    let step = async |gateway: usize, user, peer, action: v1::FriendAction| {
        let user = deployment.gateways[gateway].user(user, "").await;
        let actions = user.events().into_iter().filter_map(|event| match event.kind()? {
            Kind::Friendship(change) => Some(change.action()),
            _ => None,
        });
        let change = Kind::Friendship(v1::Friendship { action: action.into(), note: String::new() });
        user.send(Target::user(peer), change).await.unwrap();
        actions.collect::<Vec<_>>()
    };
    use v1::FriendAction::*;
    assert_eq!(step(0, "alice", "bob", Request).await, []);
    assert_eq!(step(1, "bob", "alice", Accept).await, [Request]);
    assert_eq!(step(0, "alice", "bob", Remove).await, [Request, Accept]);
}

on_both_setups!(a_bot_streams_a_reply_that_one_message_ends);
async fn a_bot_streams_a_reply_that_one_message_ends(deployment: Deployment) {
    let (alice, bob) = (deployment.gateways[0].user("alice", "").await, deployment.gateways[1].user("bob", "").await);
    let (api, words) = (deployment.api(), ["Good ", "morning ", "all"]);
    let id = api.group(json!({ "members": ["alice", "bob", "bot"] })).await;
    alice.typing(Target::conversation(&id));
    bob.hears(
        "alice types",
        |update| matches!(update, Update::Signal(it) if it.r#type == "typing" && it.sender == "alice"),
    )
    .await;

    for text in words {
        api.post(
            "/v1/signals",
            json!({ "from": "bot", "conversation": id, "type": "stream", "stream": "r", "text": text }),
        )
        .await;
    }
    api.post("/v1/messages", json!({ "from": "bot", "conversation": id, "stream": "r", "text": words.concat() })).await;
    bob.has(&[words.concat()]).await;
    let streamed = || bob.heard(|update| if let Update::Signal(it) = update { Some(it.text.clone()) } else { None });
    until("the words have come", async || streamed().len() == 4).await;
    assert_eq!(streamed()[1..], words);
    assert_eq!(api.log(&id).await.len(), 2);
}

#[tokio::test]
async fn reading_in_a_large_group_is_not_broadcast() {
    let deployment = Deployment::single("").await;
    let mut reader = deployment.gateways[0].socket("0", "").await;
    for (size, receipts) in [(3, 1), (33, 0)] {
        let members: Vec<_> = (0..size).map(|number| number.to_string()).collect();
        let id = deployment.api().group(json!({ "members": members })).await;
        deployment.api().post("/v1/users/1/marks", json!({ "conversation": id, "read": 1 })).await;
        deployment.api().post("/v1/messages", json!({ "conversation": id, "text": "end" })).await;
        let mut seen = 0;
        let count = |body| {
            seen += usize::from(matches!(body, Body::Receipt(_)));
            matches!(body, Body::Event(event) if event.seq == 2).then_some(())
        };
        reader.pick(count).await;
        assert_eq!(seen, receipts);
    }
}

#[tokio::test]
async fn presence_does_not_flap_and_ends_with_a_killed_gateway() {
    let deployment = Deployment::cluster("[connect]\nlease = '3s'\npresence_grace = '3s'").await;
    let [one, other] = &deployment.gateways;
    deployment.api().group(json!({ "members": ["alice", "bob"] })).await;
    let alice = one.user("alice", "").await;
    assert_eq!(alice.watch(["bob", "stranger"].into_iter().collect()).await.unwrap().users, ["bob"]);
    let seen = || alice.heard(|update| if let Update::Presence(it) = update { Some(it.clone()) } else { None });
    until("the first state has come", async || !seen().is_empty()).await;

    drop(one.socket("bob", "phone").await);
    sleep_ms(200).await;
    let _bob = other.socket("bob", "phone").await;
    sleep_ms(3_500).await;
    assert!(seen().last().unwrap().online);
    other.kill();
    until("bob is offline", async || !seen().last().unwrap().online).await;
    let mut states: Vec<_> = seen().iter().map(|presence| presence.online).collect();
    states.dedup();
    assert_eq!(states, [false, true, false]);
    let last_seen = seen().pop().unwrap().last_seen;
    assert!(last_seen > 0);
    until("it is stored", async || deployment.api().get("/v1/users/bob/presence").await["last_seen"] == last_seen)
        .await;
}

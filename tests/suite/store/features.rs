//! The chat features that the model leaves out.

use im_proto::v1::{ErrorCode, FriendAction, Relation};

use super::*;

on_both_stores!(
    the_list_is_newest_first_with_previews_and_filters,
    only_the_latest_body_is_anywhere,
    unread_stays_exact_with_recalls_all_over_a_long_log,
    reactions_are_tallied,
    a_group_says_who_has_read,
    a_newcomer_sees_as_much_history_as_the_group_allows,
    join_requests_are_granted_or_declined,
    friends_ask_answer_part_and_block,
    only_acquaintances_can_be_watched,
    profiles_follow_their_user,
    every_list_and_field_has_its_limit,
);

async fn the_list_is_newest_first_with_previews_and_filters(chat: Chat) {
    let order = chat.group("", &["me"], v1::GroupCreated { kind: "order".into(), ..Default::default() }).await;
    let ann = chat.send("ann", "@me", text(&"é".repeat(200))).await.conversation;
    let mention = v1::Message { text: "look".into(), mentions: vec!["me".into()], ..Default::default() };
    let ben = chat.send("ben", "@me", Kind::Message(mention)).await.conversation;
    chat.mark("me", &ann, v1::Mark { pinned: Some(true), muted: Some(true), ..Default::default() }).await;

    let list = async |request| chat.query::<v1::Conversations>("me", query::Kind::ListConversations(request)).await;
    let ids = |page: v1::Conversations| Vec::from_iter(page.conversations.into_iter().map(|found| found.conversation));
    let first = list(v1::ListConversations { limit: 2, ..Default::default() }).await.unwrap();
    let [newest, older] = &first.conversations[..] else { panic!("{first:?}") };
    assert_eq!((&newest.conversation, newest.unread, newest.mentioned, older.mentioned), (&ben, 1, true, false));
    assert_eq!(older.preview.as_ref().unwrap().message().unwrap().text, "é".repeat(128));
    assert!(older.marks.as_ref().is_some_and(|marks| marks.pinned && marks.muted));
    for (request, expected) in [
        (v1::ListConversations { cursor: first.next.clone(), ..Default::default() }, &order),
        (v1::ListConversations { kind: "order".into(), ..Default::default() }, &order),
        (v1::ListConversations { pinned: true, ..Default::default() }, &ann),
    ] {
        assert_eq!(ids(list(request).await.unwrap()), [&**expected]);
    }
}

async fn only_the_latest_body_is_anywhere(chat: Chat) {
    let id = chat.send("alice", "@bob", text("version 1")).await.conversation;
    chat.send("alice", "@bob", edit(1, "version 2")).await;
    chat.send("alice", "@bob", edit(1, "version 3")).await;
    let versions = async || {
        let (page, changes) = (chat.history("bob", &id, Default::default()).await, chat.sync("bob", "").await);
        let all = format!("{page:?} {changes:?}");
        [1, 2, 3].map(|number| all.contains(&format!("version {number}")))
    };
    assert_eq!(versions().await, [false, false, true]);
    let first = chat.history("bob", &id, v1::History { after: Some(0), limit: 1, ..Default::default() }).await;
    assert_eq!((first.events[0].replaced_by, first.edits[0].seq), (3, 3));
    chat.send("alice", "@bob", recall(1)).await;
    assert_eq!(versions().await, [false; 3]);
}

async fn unread_stays_exact_with_recalls_all_over_a_long_log(chat: Chat) {
    let all = |contents: Vec<Kind>| {
        chat.batch(
            contents
                .into_iter()
                .map(|content| (actor("alice"), command::Kind::Send(sending("@bob", content))))
                .collect(),
        )
    };
    let id = chat.send("alice", "@bob", text("hi")).await.conversation;
    all(vec![text("hi"); 4_299]).await;
    let recalled = Vec::from_iter((1..=4_300).rev().filter(|seq| seq % 7 == 0 || [64, 4_096].contains(seq)));
    all(recalled.iter().copied().map(recall).collect()).await;
    for read in [0, 62, 63, 64, 700, 4_094, 4_095, 4_096, 4_200] {
        chat.mark("bob", "@alice", v1::Mark { read, ..Default::default() }).await;
        assert_eq!(
            chat.summary("bob", &id).await.unread,
            (read + 1..=4_300).filter(|seq| !recalled.contains(seq)).count() as u64
        );
    }
}

async fn reactions_are_tallied(chat: Chat) {
    let group = chat.group("alice", &["bob"], Default::default()).await;
    chat.send("alice", &group, text("hi")).await;
    for (who, emoji, remove) in
        [("alice", "👍", false), ("bob", "👍", false), ("bob", "🎉", false), ("alice", "👍", true)]
    {
        chat.send(who, &group, react(2, emoji, remove)).await;
    }
    chat.send("alice", &group, react(2, "🎉", false)).await;
    assert_eq!(chat.refusal("bob", &group, react(2, "🎉", false)).await, ErrorCode::Conflict);
    let tallies = chat.history("alice", &group, Default::default()).await.reactions;
    let tallies: Vec<_> = tallies.iter().map(|tally| (&*tally.emoji, tally.count, tally.mine)).collect();
    assert_eq!(tallies, [("🎉", 2, true), ("👍", 1, false)]);
}

async fn a_group_says_who_has_read(chat: Chat) {
    let group = chat.group("alice", &["bob", "carol", "dave"], Default::default()).await;
    let seq = chat.send("alice", &group, text("hi")).await.seq;
    chat.send("alice", &group, add(&["late"])).await;
    for (who, delivered, read) in [("bob", 0, seq), ("carol", seq, 0), ("late", 0, 99)] {
        chat.mark(who, &group, v1::Mark { delivered, read, ..Default::default() }).await;
    }
    let who = async |delivered, read| {
        chat.members("alice", &group, v1::ListMembers { delivered, read, limit: 1, ..Default::default() }).await
    };
    assert_eq!(who(0, seq).await, ["bob"]);
    assert_eq!(who(seq, 0).await, ["bob", "carol"]);
}

async fn a_newcomer_sees_as_much_history_as_the_group_allows(chat: Chat) {
    for (history, expected) in [(0, vec![5]), (2, vec![3, 4, 5]), (99, vec![1, 2, 3, 4, 5])] {
        let group = chat.group("alice", &[], v1::GroupCreated { history, ..Default::default() }).await;
        for content in [text("2"), text("3"), text("4"), add(&["bob"])] {
            chat.send("alice", &group, content).await;
        }
        assert_eq!(seqs(&chat.history("bob", &group, Default::default()).await), expected);
        assert_eq!(chat.summary("bob", &group).await.unread, 0);
    }
}

async fn join_requests_are_granted_or_declined(chat: Chat) {
    let group = chat.group("alice", &[], v1::GroupCreated { joinable: true, ..Default::default() }).await;
    for who in ["bob", "eve"] {
        chat.send(who, &group, Kind::JoinRequested(Default::default())).await;
    }
    let asking =
        async || chat.members("alice", &group, v1::ListMembers { join_requests: true, ..Default::default() }).await;
    assert_eq!(asking().await, ["bob", "eve"]);
    chat.send("alice", &group, add(&["bob"])).await;
    chat.send("alice", &group, Kind::JoinDeclined(["eve"].into_iter().collect())).await;
    assert_eq!(chat.members("bob", &group, Default::default()).await, ["alice", "bob"]);
    assert!(asking().await.is_empty());
    let declined = chat.summary("eve", &group).await;
    assert_eq!((declined.last_seq, declined.group.unwrap().standing()), (0, v1::Standing::Out));
}

async fn friends_ask_answer_part_and_block(mut chat: Chat) {
    use FriendAction::*;
    chat.settings.friends_only = true;
    let relation = async |who: &str| {
        let list: v1::Contacts = chat.query(who, query::Kind::ListContacts(Default::default())).await.unwrap();
        list.contacts.first().map(|contact| (contact.relation(), contact.blocked))
    };
    for (who, peer, action, for_alice) in [
        ("alice", "@bob", Request, Some(Relation::RequestSent)),
        ("bob", "@alice", Decline, None),
        ("bob", "@alice", Request, Some(Relation::RequestReceived)),
        ("alice", "@bob", Accept, Some(Relation::Friend)),
        ("bob", "@alice", Remove, None),
        ("bob", "@alice", Request, Some(Relation::RequestReceived)),
        ("alice", "@bob", Request, Some(Relation::Friend)),
    ] {
        chat.send(who, peer, befriend(action)).await;
        assert_eq!(relation("alice").await, for_alice.map(|relation| (relation, false)));
        let refusal = chat.try_send("alice", sending("@bob", text("hi"))).await.err().map(|error| error.code());
        assert_eq!(refusal, (for_alice != Some(Relation::Friend)).then_some(ErrorCode::NotFriends));
    }
    chat.send("api:stranger", "@carol", text("the API may")).await;

    chat.mark("alice", "@bob", v1::Mark { blocked: Some(true), ..Default::default() }).await;
    assert_eq!((relation("alice").await, relation("bob").await), (Some((Relation::None, true)), None));
    assert_eq!(chat.refusal("bob", "@alice", text("hi")).await, ErrorCode::Blocked);
    assert_eq!(chat.refusal("bob", "@alice", befriend(Request)).await, ErrorCode::Blocked);
    let group = chat.group("bob", &[], Default::default()).await;
    assert_eq!(chat.refusal("bob", &group, add(&["alice"])).await, ErrorCode::Blocked);
}

async fn only_acquaintances_can_be_watched(chat: Chat) {
    chat.group("me", &["colleague", "blocker"], Default::default()).await;
    chat.mark("blocker", "@me", v1::Mark { blocked: Some(true), ..Default::default() }).await;
    let gone = chat.group("stranger", &["me"], Default::default()).await;
    chat.send("stranger", &gone, Kind::GroupDissolved(v1::Empty {})).await;
    for (who, peer, content) in [
        ("me", "@silent", text("hi")),
        ("me", "@talker", text("hi")),
        ("talker", "@me", text("hi")),
        ("me", "@friend", befriend(FriendAction::Request)),
        ("friend", "@me", befriend(FriendAction::Accept)),
    ] {
        chat.send(who, peer, content).await;
    }
    // With many groups of their own, it is the others' groups that are searched.
    for further_groups in [0, 40] {
        for _ in 0..further_groups {
            chat.group("me", &[], Default::default()).await;
        }
        let users = ["colleague", "blocker", "silent", "talker", "friend", "stranger"].into_iter().collect();
        let found = chat.read(Read::Query(actor("me"), v1::Query { kind: Some(query::Kind::Watch(users)) })).await;
        let Ok(Found::Watching(watching)) = found else { panic!("{found:?}") };
        assert_eq!(Vec::from_iter(watching.users.iter().map(|user| &*user.user)), ["colleague", "talker", "friend"]);
    }
}

async fn profiles_follow_their_user(chat: Chat) {
    let token = chat.sync("alice", "").await.token;
    let profile = v1::Profile { name: "Alice".into(), avatar: "a.png".into(), data: vec![0, 255].into() };
    chat.command("alice", command::Kind::SetProfile(profile.clone())).await.unwrap();
    assert_eq!(chat.sync("alice", &token).await.profile.as_ref(), Some(&profile));
    let found: v1::Profiles =
        chat.query("bob", query::Kind::GetProfiles(["alice"].into_iter().collect())).await.unwrap();
    assert_eq!(found.profiles[0].profile, Some(profile));
}

async fn every_list_and_field_has_its_limit(mut chat: Chat) {
    let group = chat.group("alice", &[], Default::default()).await;
    let users = |count| (0..count).map(|number| format!("u{number}")).collect::<Vec<_>>();
    let rename = |profile| Kind::GroupUpdated(v1::GroupUpdated { profile: Some(profile), ..Default::default() });
    let cases: [(usize, &dyn Fn(usize) -> Kind); 6] = [
        (32 * 1024, &|size| text(&"x".repeat(size))),
        (50, &|size| Kind::Message(v1::Message { text: "hi".into(), mentions: users(size), ..Default::default() })),
        (1_000, &|size| Kind::MembersAdded(v1::Users { users: users(size) })),
        (256, &|size| rename(v1::Profile { name: "x".repeat(size), ..Default::default() })),
        (1_024, &|size| rename(v1::Profile { avatar: "x".repeat(size), ..Default::default() })),
        (2_048, &|size| rename(v1::Profile { data: vec![0; size].into(), ..Default::default() })),
    ];
    for (limit, content) in cases {
        assert_eq!(chat.refusal("alice", &group, content(limit + 1)).await, ErrorCode::TooLarge, "{limit}");
        chat.send("alice", &group, content(limit)).await;
    }
    chat.settings.max_group_members = 1_002;
    assert_eq!(chat.refusal("alice", &group, add(&["one", "two"])).await, ErrorCode::Full);
    chat.send("alice", &group, add(&["one"])).await;
}

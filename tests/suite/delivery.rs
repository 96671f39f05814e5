//! A message's way from end to end.

use std::time::Duration;

use im_client::Target;
use im_proto::v1::{self, Content, ErrorCode, content::Kind};
use im_tests::{Deployment, in_time, until};
use serde_json::json;

on_both_setups!(a_message_reaches_every_device);
async fn a_message_reaches_every_device(deployment: Deployment) {
    let [one, other] = &deployment.gateways;
    let (alice, alices_laptop) = (one.user("alice", "phone").await, other.user("alice", "laptop").await);
    let mut bobs = [other.socket("bob", "phone").await, other.socket("bob", "laptop").await];
    let ack = alice.say(&Target::user("bob"), "hello").await;
    // A bare socket never fetches, so this is the push.
    for bob in &mut bobs {
        let event = bob.event().await;
        assert_eq!((event.seq, &event.id, &*event.sender), (1, &ack.id, "alice"));
        assert_eq!(event.content, Some(Content::text("hello")));
    }
    alices_laptop.has(&["hello"]).await;
}

on_both_setups!(an_offline_user_gets_everything_at_login);
async fn an_offline_user_gets_everything_at_login(deployment: Deployment) {
    let alice = deployment.gateways[0].user("alice", "").await;
    let texts: Vec<_> = (0..1_200).map(|number| number.to_string()).collect();
    let acks: Vec<_> = texts.iter().map(|text| alice.send(Target::user("bob"), Content::text(text))).collect();
    in_time("the acks", futures_util::future::try_join_all(acks)).await.unwrap();
    assert_eq!(deployment.gateways[1].user("bob", "").await.texts(), texts);
}

on_both_setups!(a_retry_of_an_older_send_gets_its_first_ack);
async fn a_retry_of_an_older_send_gets_its_first_ack(deployment: Deployment) {
    let mut alice = deployment.gateways[0].socket("alice", "phone").await;
    let first = alice.send("bob", "m1", "one").await.unwrap();
    alice.send("bob", "m2", "two").await.unwrap();
    let retry = async || deployment.gateways[1].socket("alice", "phone").await.send("bob", "m1", "one").await;
    assert_eq!(retry().await.as_ref(), Ok(&first));
    for business in &deployment.businesses {
        business.restart().await;
    }
    deployment.healthy().await;
    assert_eq!(retry().await, Ok(first));
    assert_eq!(deployment.gateways[0].user("bob", "").await.texts(), ["one", "two"]);
}

on_both_setups!(a_stranger_can_neither_write_nor_read);
async fn a_stranger_can_neither_write_nor_read(deployment: Deployment) {
    let eve = deployment.gateways[1].user("eve", "").await;
    let group = deployment.api().group(json!({ "name": "team", "members": ["alice", "bob"] })).await;
    let direct = deployment.api().send("alice", "bob", "secret").await.conversation;
    for conversation in [group, direct] {
        let history = v1::History { conversation: conversation.clone(), ..Default::default() };
        assert_eq!(eve.history(history).await.unwrap_err().code(), ErrorCode::NotAMember);
        assert_eq!(eve.conversation(&conversation).await, Ok(None));
        let refused = eve.send(Target::Conversation(conversation), Content::text("hi")).await;
        assert_eq!(refused.unwrap_err().code(), ErrorCode::NotAMember);
    }
    deployment.api().send("alice", "eve", "for eve").await;
    eve.has(&["for eve"]).await;
    assert_eq!(eve.events().len(), 1);
}

on_both_setups!(a_removed_member_gets_the_removal_and_nothing_after);
async fn a_removed_member_gets_the_removal_and_nothing_after(deployment: Deployment) {
    // A small group is routed by user, and a large one as a topic.
    for crowd in [0, 50] {
        let name = format!("bob{crowd}");
        let (alice, bob) =
            (deployment.gateways[0].user("alice", "").await, deployment.gateways[1].user(&name, "").await);
        let mut pushes = deployment.gateways[0].socket(&name, "").await;
        let members = (0..crowd).map(|number| number.to_string()).collect();
        let id = alice.create_group(v1::GroupCreated { members, ..Default::default() }).await.unwrap().conversation;
        let (group, just_bob) = (Target::conversation(&id), || [&name].into_iter().collect());

        alice.say(&group, "too early").await;
        alice.send(group.clone(), Kind::MembersAdded(just_bob())).await.unwrap();
        alice.say(&group, "welcome").await;
        deployment.api().delete(&format!("/v1/groups/{id}/members/{name}")).await;
        alice.say(&group, "secret").await;
        for business in &deployment.businesses {
            let attempt = json!({ "from": name, "conversation": id, "text": "hi" });
            assert_eq!(
                business.api.try_post("/v1/messages", &attempt).await.unwrap_err().code(),
                ErrorCode::NotAMember
            );
        }
        alice.send(group.clone(), Kind::MembersAdded(just_bob())).await.unwrap();
        bob.say(&group, "back").await;

        bob.has(&["welcome", "back"]).await;
        assert_eq!(Vec::from_iter(bob.events().iter().map(|event| event.seq)), [3, 4, 5, 7, 8]);
        assert_eq!(deployment.gateways[1].user(&name, "new").await.events(), bob.events());
        while let seq @ ..8 = pushes.event().await.seq {
            assert!([3, 4, 5, 7].contains(&seq), "{seq} was pushed");
        }
    }
}

#[tokio::test]
async fn nothing_of_a_members_follows_their_removal() {
    let deployment = Deployment::cluster("").await;
    let [one, other] = deployment.businesses.each_ref().map(|business| business.api);
    for round in 0..20 {
        let id = one.group(json!({ "members": ["alice", "bob"] })).await;
        let message =
            |number| json!({ "from": "bob", "conversation": id, "text": "hi", "client_msg_id": format!("{number}") });
        let first = one.post("/v1/messages", message(0)).await;
        let sends = (1..10).map(async |number| one.try_post("/v1/messages", &message(number)).await);
        let removal = async {
            tokio::time::sleep(Duration::from_micros(round * 500)).await;
            other.delete(&format!("/v1/groups/{id}/members/bob")).await
        };
        let (sent, removal) = tokio::join!(futures_util::future::join_all(sends), removal);
        let log = one.log(&id).await;
        assert_eq!((json!(log.len()), log.len()), (removal["seq"].clone(), 3 + sent.iter().flatten().count()));
        assert_eq!(other.post("/v1/messages", message(0)).await, first);
    }
}

on_both_setups!(the_backend_has_the_calls_that_the_design_names);
async fn the_backend_has_the_calls_that_the_design_names(deployment: Deployment) {
    let api = deployment.api();
    let new = json!({ "id": "order-1", "name": "Order", "members": ["9007199254740993", "9007199254740992"] });
    let id = api.group(new.clone()).await;
    assert_eq!(deployment.businesses[1].api.group(new).await, id);
    let ack = api.post("/v1/messages", json!({ "from": "9007199254740993", "conversation": id, "text": "hi" })).await;

    let page = api.get(&format!("/v1/conversations/{id}/events?after=1&limit=10")).await;
    let fields = ["conversation", "seq", "id", "sender", "type", "text"].map(|field| &page["events"][0][field]);
    assert_eq!(json!([fields, page["more"]]), json!([[id, 2, ack["id"], "9007199254740993", "message", "hi"], false]));
    for (user, unread) in [("9007199254740993", 0), ("9007199254740992", 1)] {
        let list = api.get(&format!("/v1/users/{user}/conversations")).await;
        let fields = ["conversation", "last_seq", "unread"].map(|field| &list["conversations"][0][field]);
        assert_eq!(json!(fields), json!([id, 2, unread]));
    }

    let socket = deployment.gateways[1].socket("bob", "phone").await;
    let presence = api.get("/v1/users/bob/presence").await;
    assert_eq!(json!([presence["online"], presence["devices"]]), json!([true, ["phone"]]));
    drop(socket);
    until("bob is offline", async || api.get("/v1/users/bob/presence").await["online"] == false).await;
}

#[tokio::test]
async fn the_largest_messages_reach_a_large_group_through_nats() {
    let deployment = Deployment::cluster("[limits]\nexempt = ['127.0.0.0/8']").await;
    let crowd = (0..5_000).map(|number| format!("{number:0128}"));
    let members: Vec<_> = ["alice".into(), "bob".into()].into_iter().chain(crowd).collect();
    let (alice, bob) = (deployment.gateways[0].user("alice", "").await, deployment.gateways[1].user("bob", "").await);
    let group = Target::Conversation(deployment.api().group(json!({ "members": members })).await);

    let mut texts = vec!["x".repeat(32 * 1024); 64];
    let acks: Vec<_> = texts.iter().map(|text| alice.send(group.clone(), Content::text(text))).collect();
    let oversized = alice.send(group.clone(), Content::text("x".repeat(32 * 1024 + 1)));
    alice.say(&group, "small").await;
    futures_util::future::try_join_all(acks).await.unwrap();
    assert_eq!(oversized.await.unwrap_err().code(), ErrorCode::TooLarge);
    texts.push("small".into());
    bob.has(&texts).await;
    assert!(deployment.gateways[0].user("bob", "new").await.texts() == texts);
    for business in &deployment.businesses {
        assert_eq!(business.metric("business_failures").await, 0.0);
    }
}

#[tokio::test]
async fn a_full_group_gets_every_message_while_others_chat() {
    let deployment = Deployment::cluster("").await;
    let (alice, bob) = (deployment.gateways[0].user("alice", "").await, deployment.gateways[1].user("bob", "").await);
    let mut texts = Vec::new();
    let chat = async {
        loop {
            texts.push(texts.len().to_string());
            alice.say(&Target::user("bob"), &texts[texts.len() - 1]).await;
            im_tests::sleep_ms(50).await;
        }
    };
    let figures = tokio::select! {
        figures = deployment.bench("group --connections 2000 --offline 98000 --rate 5 --seconds 2") => figures,
        never = chat => never,
    };
    assert_eq!(json!([figures["members"], figures["delivered"], figures["disconnects"]]), json!([100_000, 19_990, 0]));
    bob.has(&texts).await;
}

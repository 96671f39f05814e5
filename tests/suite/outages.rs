//! One dependency fails at one exact moment. `tests/run faults` does the same at random, under load.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use im_client::{MemoryStorage, Target, Update};
use im_proto::{
    ConversationId,
    v1::{Content, ErrorCode},
};
use im_tests::{
    Deployment, Flow, Proxy, User, in_time,
    process::{Signal, listening},
    servers::{Nats, Postgres, Redis, Urls, count, postgres_url},
    sleep_ms, until,
};

/// Waits until a message reaches a bare socket, which never fetches: so routes and pushes work.
async fn pushes_work(deployment: &Deployment, bob: &mut im_tests::Socket) {
    until("a push arrives", async || {
        let seq = deployment.api().send("alice", "bob", &im_tests::random_name()).await.seq;
        tokio::time::timeout(Duration::from_secs(1), async { while bob.event().await.seq != seq {} }).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn messages_arrive_while_redis_is_idle_stopped_or_restarted() {
    let redis = Redis::start().await;
    let deployment = Deployment::cluster_on(Urls { redis: redis.url(), ..Urls::shared().await }, "").await;
    let [one, other] = &deployment.gateways;
    redis.run("CONFIG SET timeout 1").await;
    sleep_ms(2_500).await;
    redis.run("CLIENT KILL TYPE normal").await;
    let (mut socket, bob) = (other.socket("bob", "socket").await, other.user("bob", "sdk").await);
    assert_eq!(deployment.api().get("/v1/users/bob/presence").await["online"], true);

    redis.process.kill();
    one.user("alice", "").await.say(&Target::user("bob"), "without Redis").await;
    bob.has(&["without Redis"]).await;

    redis.process.start_again();
    let devices = async || {
        deployment.api().try_get("/v1/users/bob/presence").await.map(|found| found["devices"].as_array().unwrap().len())
    };
    until("the routes are back", async || devices().await == Ok(2)).await;
    pushes_work(&deployment, &mut socket).await;
    assert_eq!(bob.logins(), 1);
}

#[tokio::test]
async fn messages_arrive_while_nats_is_stopped_and_pushes_return_with_it() {
    let nats = Nats::start("").await;
    let deployment = Deployment::cluster_on(Urls { nats: nats.url(), ..Urls::shared().await }, "").await;
    let [one, other] = &deployment.gateways;
    let (alice, bob, mut socket) =
        (one.user("alice", "").await, other.user("bob", "").await, other.socket("bob", "").await);
    nats.process.kill();
    alice.say(&Target::user("bob"), "without NATS").await;
    bob.has(&["without NATS"]).await;
    assert!(other.metric("connect_repairs").await > 0.0);

    // Long enough for the clients' backoff to reach its ceiling.
    sleep_ms(7_000).await;
    nats.process.start_again();
    listening(nats.port).await;
    pushes_work(&deployment, &mut socket).await;
    let seqs = [
        deployment.api().send("alice", "bob", "one").await.seq,
        deployment.api().send("alice", "bob", "two").await.seq,
    ];
    assert_eq!([socket.event().await.seq, socket.event().await.seq], seqs);
}

#[tokio::test]
async fn sends_fail_retryably_while_postgres_is_away_and_clients_stay() {
    let postgres = Postgres::start("").await;
    let deployment = Deployment::cluster_on(Urls { database: postgres.url(), ..Urls::shared().await }, "").await;
    let [one, other] = &deployment.gateways;
    let (alice, bob, mut socket) =
        (one.user("alice", "").await, other.user("bob", "").await, one.socket("carol", "").await);
    let mut texts = Vec::new();
    for crash in [true, false] {
        let burst = Vec::from_iter((0..300).map(|number| format!("{crash} {number}")));
        let mut acks = Vec::from_iter(burst.iter().map(|text| alice.send(Target::user("bob"), Content::text(text))));
        acks.remove(0).await.unwrap();
        if crash {
            postgres.process.kill()
        } else {
            postgres.process.freeze()
        }
        let refusal = socket.send("dave", &crash.to_string(), "hi").await.unwrap_err();
        assert!(matches!(refusal.code(), ErrorCode::Unavailable | ErrorCode::Busy) && refusal.retry_after_ms > 0);

        postgres.process.thaw();
        postgres.ready().await;
        in_time("the acks", try_join_all(acks)).await.unwrap();
        texts.extend(burst);
        bob.has(&texts).await;
    }
    assert_eq!((alice.logins(), bob.logins()), (1, 1));
}

/// A cluster that reaches PostgreSQL through a proxy, with Bob online and one message behind it.
async fn through_a_proxy() -> (Deployment, Proxy, User, String) {
    let urls = Urls::shared().await;
    let mut url = url::Url::parse(&urls.database).unwrap();
    let (proxy, direct) = (Proxy::to(url.port().unwrap()).await, urls.database.clone());
    url.set_port(Some(proxy.port)).unwrap();
    let deployment = Deployment::cluster_on(Urls { database: url.into(), ..urls }, "").await;
    let bob = deployment.gateways[1].user("bob", "").await;
    deployment.api().send("alice", "bob", "first").await;
    bob.has(&["first"]).await;
    (deployment, proxy, bob, direct)
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_still_reaches_its_receiver() {
    let (deployment, proxy, bob, _) = through_a_proxy().await;
    proxy.trap(&[b"unanswered"], Flow::Deaf);
    assert_eq!(
        deployment.api().try_send("alice", "bob", "unanswered").await.unwrap_err().code(),
        ErrorCode::Unavailable
    );
    bob.has(&["first", "unanswered"]).await;
    assert_eq!(deployment.api().send("alice", "bob", "unanswered").await.seq, 2);
}

#[tokio::test]
async fn a_dead_instances_commit_that_lands_late_still_reaches_its_receiver() {
    let (deployment, proxy, bob, _) = through_a_proxy().await;
    // Nothing else may want the partition meanwhile, or it would end the session that holds it.
    let marks = async || deployment.api().get("/v1/users/bob/conversations").await["conversations"][0]["marks"].clone();
    until("Bob's receipt is stored", async || marks().await["delivered"] == 1).await;
    proxy.trap(&[b"posthumous"], Flow::Held);
    let die = async {
        until("the commit is on its way", async || proxy.has_sprung()).await;
        sleep_ms(100).await;
        deployment.businesses[0].kill();
    };
    assert!(tokio::join!(deployment.api().try_send("alice", "bob", "posthumous"), die).0.is_err());
    sleep_ms(1_000).await;
    proxy.set(Flow::Released);
    bob.has(&["first", "posthumous"]).await;
}

#[tokio::test]
async fn a_push_that_finds_redis_wiped_is_repaired() {
    let redis = Redis::start().await;
    let deployment = Deployment::cluster_on(Urls { redis: redis.url(), ..Urls::shared().await }, "").await;
    let bob = deployment.gateways[1].user("bob", "").await;
    // Frozen, the gateway cannot register again before the look-up.
    deployment.gateways[1].freeze();
    redis.run("FLUSHALL").await;
    deployment.api().send("alice", "bob", "unrouted").await;
    sleep_ms(200).await;
    deployment.gateways[1].thaw();
    bob.has(&["unrouted"]).await;
    assert_eq!((bob.logins(), deployment.gateways[1].metric("connect_repairs").await), (1, 1.0));
}

#[tokio::test]
async fn a_frozen_writer_is_put_aside() {
    let (deployment, proxy, bob, database) = through_a_proxy().await;
    let [frozen, other] = &deployment.businesses;
    proxy.trap(&[b"stuck"], Flow::Held);
    let take_over = async {
        until("it holds the partition", async || proxy.has_sprung()).await;
        frozen.freeze();
        // Without the rescue this would fail, after database.timeout.
        let ack = other.api.send("alice", "bob", "second").await;
        frozen.thaw();
        ack
    };
    let (stuck, second) = tokio::join!(frozen.api.try_send("alice", "bob", "stuck"), take_over);
    assert_eq!((stuck.unwrap_err().code(), second.seq), (ErrorCode::Unavailable, 2));
    bob.has(&["first", "second"]).await;
    assert_eq!(count(&database, "SELECT count(*) FROM events").await, 2);
}

#[tokio::test]
async fn a_failover_loses_no_ack_and_old_sync_tokens_skip_nothing() {
    let primary = Postgres::start("").await;
    let standby = primary.add_standby().await;
    let address = Proxy::to(primary.port).await;
    let urls = Urls { database: postgres_url(address.port), ..Urls::shared().await };
    let deployment = Deployment::cluster_on(urls, "[database]\ntimeout = '3s'").await;
    let (api, storage) = (deployment.api(), MemoryStorage::default());
    let open_bob = async || {
        let mut options = User::options(deployment.gateways[0].ws, "bob", "").with_storage(storage.clone());
        options.delivery_receipts = false;
        User::connect(options).await
    };
    api.send("alice", "bob", "safe").await;
    open_bob().await.client.close().await;

    standby.process.kill();
    let crash = async {
        let waiting = "SELECT count(*) FROM pg_stat_activity JOIN pg_locks USING (pid)
                       WHERE wait_event = 'SyncRep' AND relation = 'events'::regclass";
        until("the commit waits", async || count(&primary.url(), waiting).await > 0).await;
        primary.process.kill();
        primary.ready().await;
    };
    assert!(tokio::join!(api.try_send("alice", "bob", "doubtful"), crash).0.is_err());
    // The primary has it now, and the standby does not. So it may be neither acked nor shown.
    let id = ConversationId::direct("alice", "bob");
    assert_eq!(count(&primary.url(), "SELECT count(*) FROM events").await, 2);
    for _ in 0..2 {
        api.try_send("alice", "bob", "doubtful").await.unwrap_err();
        api.try_get(&format!("/v1/conversations/{id}")).await.unwrap_err();
    }

    primary.process.kill();
    standby.ready().await;
    standby.promote().await;
    address.redirect(standby.port);
    for text in ["other", "doubtful"] {
        until("it is acked", async || api.try_send("alice", "bob", text).await.is_ok()).await;
    }
    let stored = api.log(&id.to_string()).await.into_iter().map(|event| event.client_msg_id);
    assert_eq!(stored.collect::<Vec<_>>(), ["safe", "other", "doubtful"]);
    assert_eq!(open_bob().await.texts(), ["other", "doubtful"]);
}

on_both_setups!(every_ack_survives_killing_every_process_under_load);
async fn every_ack_survives_killing_every_process_under_load(deployment: Deployment) {
    let chatter = Chatter::start(&deployment.gateways.each_ref().map(|gateway| gateway.ws), 10).await;
    let havoc = async {
        for _ in 0..2 {
            chatter.makes_progress().await;
            deployment.nodes().iter().for_each(|node| node.kill());
            deployment.nodes().iter().for_each(|node| node.start_again());
        }
        chatter.makes_progress().await;
    };
    chatter.chat_during(havoc).await;
}

#[tokio::test]
async fn a_reconnect_storm_and_a_rolling_restart_lose_nothing() {
    let deployment = Deployment::cluster("").await;
    let proxies = join_all(deployment.gateways.iter().map(|gateway| Proxy::to(gateway.ws))).await;
    let chatter = Chatter::start(&[proxies[0].port, proxies[1].port], 100).await;
    let havoc = async {
        chatter.makes_progress().await;
        for flow in [Flow::Cut, Flow::Up] {
            proxies.iter().for_each(|proxy| proxy.set(flow));
        }
        for node in deployment.nodes() {
            chatter.makes_progress().await;
            node.signal(Signal::TERM);
            assert!(node.exit().await.success() && node.log().contains("drained"));
            node.start_again();
            deployment.healthy().await;
        }
    };
    chatter.chat_during(havoc).await;
}

/// Users in a ring, each of whom writes numbers to the next.
struct Chatter(Vec<User>);

impl Chatter {
    async fn start(ports: &[u16], users: usize) -> Self {
        let connect = |user: usize| {
            let mut options = User::options(0, &user.to_string(), "");
            options.urls = ports.iter().map(|port| im_tests::deployment::ws_url(*port)).collect();
            options.urls.rotate_left(user % ports.len());
            User::connect(options)
        };
        Self(join_all((0..users).map(connect)).await)
    }

    fn received(&self, user: usize) -> Vec<String> {
        let from_before = |update: &Update| match update {
            Update::Event(event) if event.sender != user.to_string() => Some(event.message()?.text.clone()),
            _ => None,
        };
        self.0[user].heard(from_before)
    }

    async fn makes_progress(&self) {
        for (user, before) in Vec::from_iter((0..self.0.len()).map(|user| (user, self.received(user).len()))) {
            until("messages flow", async || self.received(user).len() > before).await;
        }
    }

    /// Afterwards each must have all that was written to them, once and in order.
    async fn chat_during(&self, havoc: impl Future<Output = ()>) {
        let (users, mut texts, mut acks) = (self.0.len(), Vec::new(), Vec::new());
        let chat = async {
            loop {
                let text = texts.len().to_string();
                let send = |user: usize| {
                    self.0[user].send(Target::User(((user + 1) % users).to_string()), Content::text(&text))
                };
                acks.extend((0..users).map(send));
                texts.push(text);
                sleep_ms(5 * users as u64).await;
            }
        };
        tokio::select! { () = havoc => {}, never = chat => never }
        in_time("the acks", try_join_all(acks)).await.unwrap();
        for user in 0..users {
            until("all has come", async || self.received(user).len() >= texts.len()).await;
            assert_eq!(self.received(user), texts);
        }
    }
}

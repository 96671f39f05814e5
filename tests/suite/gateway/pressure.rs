//! Slow readers, full queues, and memory.

use futures_util::{StreamExt as _, future::join_all, stream};
use im_client::Target;
use im_load::Meter;
use im_proto::v1::{Empty, ErrorCode, client_frame, server_frame::Body};
use im_tests::{Deployment, Site, servers::Urls, socket::direct, until};
use serde_json::json;

#[tokio::test]
async fn readers_that_stop_cost_bounded_memory_slow_nobody_and_recover() {
    const STOPPED: usize = 200;
    let toml = "[connect]\nsend_buffer_bytes = 8192\n[limits]\nexempt = ['127.0.0.0/8']\nslow_timeout = '8s'";
    let deployment = Deployment::single(toml).await;
    let gateway = &deployment.gateways[0];
    let names: Vec<_> = (0..STOPPED + 2).map(|number| number.to_string()).collect();
    let group = Target::Conversation(deployment.api().group(json!({ "members": names })).await);
    let (writer, reader) = (gateway.user("0", "").await, gateway.user("1", "").await);
    let mut stopped = join_all(names[2..].iter().map(|name| gateway.socket(name, ""))).await;

    let (mut texts, mut most_waiting) = (Vec::new(), 0.0_f64);
    let mut note_waiting = async || most_waiting = most_waiting.max(gateway.metric("connect_waiting_bytes").await);
    for number in 0..60 {
        texts.push(format!("{number:030000}"));
        writer.say(&group, &texts[number]).await;
        note_waiting().await;
    }
    reader.has(&texts).await;
    until("the stopped readers are closed", async || {
        join_all(stopped.iter_mut().map(|socket| socket.write(client_frame::Body::Ping(Empty {})))).await;
        note_waiting().await;
        im_tests::sleep_ms(200).await;
        gateway.metric("connect_closes_total{reason=\"slow_reader\"}").await == STOPPED as f64
    })
    .await;
    assert!((1.0..=STOPPED as f64 * 170_000.0).contains(&most_waiting), "{most_waiting} bytes waited");
    assert!(gateway.log().contains("slow_reader") && reader.closes().is_empty());
    assert!(gateway.user("2", "").await.texts() == texts);
}

#[tokio::test]
async fn a_reader_that_is_well_again_is_told_to_sync() {
    let deployment = Deployment::single("[connect]\nsend_buffer_bytes = 8192").await;
    let mut bob = deployment.gateways[0].socket("bob", "").await;
    until("events are left in the log", async || {
        deployment
            .api()
            .post("/v1/messages", json!({ "from": "alice", "to": "bob", "text": "x".repeat(30_000) }))
            .await;
        deployment.gateways[0].metric("connect_drops_total{class=\"event\"}").await > 0.0
    })
    .await;
    bob.pick(|body| matches!(body, Body::SyncNeeded(_)).then_some(())).await;
    deployment.gateways[0].metric_reaches("connect_slow_readers", 0.0).await;
}

#[tokio::test]
async fn a_full_queue_answers_busy_and_says_when_to_retry() {
    for toml in ["[connect]\nmax_in_flight = 8", "[business]\nmax_queued = 8"] {
        let deployment = Deployment::single(toml).await;
        let mut alice = deployment.gateways[0].socket("alice", "").await;
        alice.write_all((0..200).map(|number| direct("bob", &number.to_string(), "hi"))).await;
        let mut stored = 0;
        for _ in 0..200 {
            match alice.reply().await {
                Ok(_) => stored += 1,
                Err(error) => assert!(error.code() == ErrorCode::Busy && error.retry_after_ms > 0, "{error:?}"),
            }
        }
        assert!((1..200).contains(&stored));
        assert_eq!(alice.send("bob", "later", "hi").await.unwrap().seq, stored + 1);
    }
}

#[tokio::test]
async fn buffers_are_given_back_and_memory_levels_off() {
    const CONNECTIONS: usize = 1_000;
    let site = Site::new(Urls::shared().await, "");
    let business = site.start("im-business", &[]).await;
    let mut command = site.command("im-connect");
    // The allocator would otherwise hold on to freed pages for ten seconds.
    command.env("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0");
    let gateway =
        im_tests::Node::spawn(command, &[("CONNECT__BUSINESS_URL", &format!("http://127.0.0.1:{}", business.grpc))]);
    gateway.ready().await;
    let (meter, largest, mut idle) = (Meter::new(&[gateway.pid()]).unwrap(), "x".repeat(32 * 1024), Vec::new());
    let empty = meter.heap()[0];
    for round in 0..5 {
        let open = async |number: usize| {
            // A note to oneself comes back as an event, so it goes both ways.
            let user = number.to_string();
            let mut socket = gateway.socket(&user, "").await;
            socket.send(&user, &round.to_string(), &largest).await.unwrap();
            socket
        };
        let sockets: Vec<_> = stream::iter(0..CONNECTIONS).map(open).buffered(16).collect().await;
        idle.push((meter.heap()[0] - empty) / CONNECTIONS as i64);
        drop(sockets);
        gateway.metric_reaches("connect_connections", 0.0).await;
    }
    // So few connections also carry the process's fixed costs. `longline bench idle` measures the budget itself.
    assert!(idle.iter().all(|bytes| *bytes < 12_000) && idle[4] < idle[1] + 2_000, "bytes for each: {idle:?}");
}

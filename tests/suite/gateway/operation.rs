//! What an operator relies on: reloading, draining, metrics and logs.

use im_proto::v1::CloseReason;
use im_tests::{
    Deployment, Flow, Proxy, Site, Socket,
    process::Signal,
    servers::Urls,
    socket::{Message, direct},
    token, until,
};
use serde_json::{Value, json};

#[tokio::test]
async fn settings_are_reloaded_and_a_bad_file_keeps_the_old_ones() {
    let deployment = Deployment::single("").await;
    let (gateway, site) = (&deployment.gateways[0], &deployment.site);
    let in_force = async || {
        let welcome = Socket::dial(gateway.ws).await.log_in(&token("alice"), "phone").await.unwrap();
        (welcome.max_request_bytes, welcome.ping_after_ms)
    };
    site.configure("[limits]\nmax_request_bytes = 50000\n[heartbeat]\nping_after = '20s'\n[log]\nlevel = 'debug'\n[connect]\nbacklog = 5");
    gateway.logs("connect.backlog has changed, and needs a restart").await;
    assert_eq!(in_force().await, (50_000, 20_000));
    gateway.logs("logged in").await;

    site.configure("[limits]\nmax_request_byte = 60000");
    gateway.logs("keeping the old configuration: limits.max_request_byte").await;
    gateway.signal(Signal::HUP);
    until("the signal has it read again", async || gateway.log().matches("keeping the old").count() == 2).await;
    assert_eq!(in_force().await, (50_000, 20_000));
}

#[tokio::test]
async fn a_drain_acks_what_is_in_flight_and_spreads_the_return() {
    let site = Site::new(Urls::shared().await, "[drain]\nin_flight = '10s'");
    let business = site.start("im-business", &[]).await;
    let upstream = Proxy::to(business.grpc).await;
    let gateway = site.spawn_gateway("im-connect", [upstream.port]);
    gateway.ready().await;
    let mut idle =
        futures_util::future::join_all((0..20).map(async |user| gateway.socket(&user.to_string(), "").await)).await;
    let mut alice = gateway.socket("alice", "").await;

    upstream.set(Flow::Held);
    alice.write(direct("bob", "1", "in flight")).await;
    gateway.metric_reaches("connect_in_flight", 1.0).await;
    gateway.signal(Signal::TERM);
    until("it is unready", async || gateway.ops("/readyz").await == "stopping\n").await;
    until("it accepts no more", async || tokio::net::TcpStream::connect(("127.0.0.1", gateway.ws)).await.is_err())
        .await;
    upstream.set(Flow::Released);
    alice.reply().await.unwrap();

    let mut hints = std::collections::BTreeSet::new();
    for socket in idle.iter_mut().chain([&mut alice]) {
        let close = socket.close_reason().await;
        assert_eq!(close.reason(), CloseReason::ShuttingDown);
        hints.insert(close.retry_after_ms);
    }
    assert!(hints.len() > 10, "{hints:?}");
    assert!(gateway.exit().await.success() && gateway.log().contains("drained"));
    assert_eq!(business.api.get("/v1/users/alice/connections").await["connections"], json!([]));
}

#[tokio::test]
async fn metrics_count_and_logs_hold_no_token_or_body() {
    let deployment = Deployment::cluster("[log]\nlevel = 'trace'").await;
    let (gateway, token) = (&deployment.gateways[0], token("alice"));
    let (mut alice, _laptop) = (Socket::dial(gateway.ws).await, gateway.socket("alice", "laptop").await);
    alice.log_in(&token, "a \"quoted\" name").await.unwrap();
    alice.send("bob", "1", "confidential").await.unwrap();
    alice.send("", "2", "confidential").await.unwrap_err();
    Socket::dial(gateway.ws).await.log_in(&format!("{token}x"), "").await.unwrap_err();
    for (metric, value) in [
        ("connect_connections", 2.0),
        ("connect_online_users", 1.0),
        ("connect_requests_total{type=\"send\"}", 2.0),
        ("connect_request_seconds_count", 2.0),
        ("connect_errors_total{code=\"invalid\"}", 1.0),
        ("connect_refusals_total{reason=\"token_invalid\"}", 1.0),
    ] {
        gateway.metric_reaches(metric, value).await;
    }
    assert!(gateway.metric("memory_bytes").await > 1e6);

    alice.write_raw(Message::text("confidential")).await;
    gateway.logs("frames must be binary").await;
    for line in deployment.nodes().iter().flat_map(|node| Vec::from_iter(node.log().lines().map(str::to_owned))) {
        assert!(serde_json::from_str::<Value>(&line).unwrap()["level"].is_string());
        assert!(
            [&token[token.len() - 20..], "confidential", im_tests::deployment::SECRET]
                .iter()
                .all(|secret| !line.contains(secret)),
            "{line}"
        );
    }
}

//! Bans, counts, rates and the lock. Each 127.0.0.x is an address of its own.

use im_proto::v1::{CloseReason, ErrorCode};
use im_tests::{
    Deployment, Socket,
    api::http,
    socket::{direct, tcp_from},
    token, until,
};
use serde_json::json;

use super::enter;

#[tokio::test]
async fn a_ban_closes_and_refuses_on_every_gateway_until_it_is_lifted() {
    let deployment = Deployment::cluster("").await;
    let (api, mut inside) = (deployment.api(), Vec::new());
    for gateway in &deployment.gateways {
        inside.push((gateway, enter(9, gateway.ws, &[]).await.unwrap()));
    }
    let early = Socket::dial_from(9, deployment.gateways[0].ws, &[]).await;
    api.post("/v1/bans", json!({ "network": "127.0.0.8/30", "reason": "spam" })).await;
    assert_eq!(
        api.get("/v1/bans").await["bans"],
        json!([{ "network": "127.0.0.8/30", "reason": "spam", "expires_at": 0 }])
    );
    for (gateway, socket) in &mut inside {
        assert_eq!(socket.close_reason().await.reason(), CloseReason::Banned);
        assert_eq!(enter(10, gateway.ws, &[]).await.err(), Some(CloseReason::Banned));
        enter(12, gateway.ws, &[]).await.unwrap();
    }
    assert_eq!(super::log_in(early).await.err(), Some(CloseReason::Banned));
    api.delete("/v1/bans?network=127.0.0.8/30").await;
    until("the ban is lifted", async || enter(9, deployment.gateways[1].ws, &[]).await.is_ok()).await;
}

#[tokio::test]
async fn counts_are_shared_and_heal_after_a_gateway_is_killed() {
    let toml = "[limits]\naddress_connections = 2\ncluster_connections = 4\naddress_counts_logged_in = true";
    let deployment = Deployment::cluster(toml).await;
    let [one, other] = &deployment.gateways;
    let refused = async |host| enter(host, other.ws, &[]).await.err() == Some(CloseReason::TooManyConnections);
    let mut held = vec![enter(2, one.ws, &[]).await.unwrap(), enter(2, one.ws, &[]).await.unwrap()];
    until("the address is full", async || refused(2).await).await;
    until("another address gets in", async || !refused(3).await).await;
    until("the cluster is full", async || {
        held.extend(enter(held.len() as u8 + 2, one.ws, &[]).await);
        held.len() == 4 && refused(9).await
    })
    .await;
    one.kill();
    until("the counts have healed", async || !refused(2).await).await;
}

#[tokio::test]
async fn the_connection_rate_counts_neither_logins_nor_probes() {
    let deployment = Deployment::single("[limits]\naddress_connections_per_minute = 5").await;
    let gateway = &deployment.gateways[0];
    for _ in 0..10 {
        drop((enter(1, gateway.ws, &[]).await.unwrap(), tcp_from(1, gateway.ws).await, tcp_from(1, gateway.tcp).await));
        let probe = http().get(format!("http://127.0.0.1:{}/healthz", gateway.ws)).send().await.unwrap();
        assert_eq!(probe.status(), 200);
        gateway.metric_reaches("connect_connections", 0.0).await;
    }
    for _ in 0..5 {
        Socket::dial(gateway.ws).await;
    }
    assert_eq!(enter(1, gateway.ws, &[]).await.err(), Some(CloseReason::RateLimited));
}

#[tokio::test]
async fn a_user_over_the_request_or_byte_rate_is_slowed_and_then_throttled() {
    let limits = "user_requests_per_second = 20\nuser_request_burst = 20\nuser_bytes_per_second = 20000";
    let deployment = Deployment::single(&format!("[limits]\nthrottle_after = '1s'\n{limits}")).await;
    let gateway = &deployment.gateways[0];
    for (user, count, size) in [("many", 100, 1), ("large", 15, 10_000)] {
        let mut socket = gateway.socket(user, "").await;
        for number in 0..count {
            socket.write(direct("bob", &number.to_string(), &"x".repeat(size))).await;
        }
        let refusal = loop {
            if let Err(error) = socket.reply().await {
                break error;
            }
        };
        assert!(refusal.code() == ErrorCode::RateLimited && refusal.retry_after_ms > 0, "{refusal:?}");
    }
    assert!(gateway.metric("connect_slowed").await > 0.0);
    gateway.socket("calm", "").await.send("bob", "1", "hi").await.unwrap();
}

#[tokio::test]
async fn one_failing_client_locks_itself_and_many_lock_their_address() {
    let deployment = Deployment::cluster("[limits]\nfailed_logins = 3").await;
    let [one, other] = &deployment.gateways;
    let attempt =
        async |token: &str| Socket::dial_from(2, one.ws, &[]).await.log_in(token, "").await.unwrap_err().reason();
    let expired = im_tests::deployment::token_for("alice", std::time::Duration::ZERO);
    for _ in 0..3 {
        assert_eq!(
            [attempt("wrong").await, attempt(&expired).await],
            [CloseReason::TokenInvalid, CloseReason::TokenExpired]
        );
    }
    assert_eq!(attempt("wrong").await, CloseReason::Locked);
    enter(2, one.ws, &[]).await.unwrap();

    for guess in ["another", "a third"] {
        assert_eq!(attempt(guess).await, CloseReason::TokenInvalid);
    }
    assert_eq!(attempt(&token("alice")).await, CloseReason::Locked);
    until("the other gateway knows", async || enter(2, other.ws, &[]).await.err() == Some(CloseReason::Locked)).await;
    enter(3, other.ws, &[]).await.unwrap();
}

//! Silence, and signs of life.

use std::time::Duration;

use im_proto::v1::{CloseReason, server_frame::Body};
use im_tests::{
    Deployment, Flow, Proxy, Socket, sleep_ms,
    socket::{Message, tcp_from},
    token, until,
};
use tokio::{io::AsyncWriteExt as _, time::timeout};

const QUICK: &str = "[heartbeat]\ncheck_interval = '400ms'\nping_after = '400ms'\nmiss_after = '800ms'";

#[tokio::test]
async fn silence_gets_pings_and_then_a_close() {
    let deployment = Deployment::single(QUICK).await;
    let proxy = Proxy::to(deployment.gateways[0].ws).await;
    let mut socket = Socket::dial(proxy.port).await;
    socket.log_in(&token("alice"), "").await.unwrap();
    proxy.set(Flow::Held);
    std::assert_matches!(socket.read().await, Body::Ping(_));
    assert_eq!(socket.close_reason().await.reason(), CloseReason::HeartbeatTimeout);
    deployment.gateways[0].metric_reaches("connect_online_users", 0.0).await;
}

#[tokio::test]
async fn both_kinds_of_ping_are_answered_and_a_hidden_tab_stays_connected() {
    let deployment = Deployment::single(QUICK).await;
    let mut socket = deployment.gateways[0].socket("alice", "").await;
    socket.write_raw(Message::Ping("there?".into())).await;
    while socket.read_raw().await.unwrap() != Message::Pong("there?".into()) {}
    // Like a browser whose scripts sleep, this answers only WebSocket pings.
    let closed = timeout(Duration::from_secs(5), socket.close_reason()).await;
    assert!(closed.is_err(), "{closed:?}");
    socket.ping().await;
}

#[tokio::test]
async fn a_socket_that_does_not_log_in_or_trickles_its_handshake_is_closed() {
    let deployment = Deployment::single("[limits]\nlogin_timeout = '1s'").await;
    let gateway = &deployment.gateways[0];
    assert_eq!(Socket::dial(gateway.ws).await.close_reason().await.reason(), CloseReason::LoginTimeout);

    let (_silent, mut trickling) = (tcp_from(1, gateway.ws).await, tcp_from(1, gateway.ws).await);
    trickling.write_all(b"GET /ws HTTP/1.1\r\nPadding: ").await.unwrap();
    until("the trickle is cut off", async || {
        sleep_ms(100).await;
        trickling.write_all(b"x").await.is_err()
    })
    .await;
    gateway.metric_reaches("connect_connections", 0.0).await;
}

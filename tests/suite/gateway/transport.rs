//! TLS, compression, and running out of file descriptors.

use std::sync::Arc;

use im_client::Options;
use im_proto::v1::{self, CloseReason, client_frame, server_frame::Body};
use im_tests::{Deployment, Site, Socket, User, servers::Urls, socket::tcp_from, token, until};
use rustls::{
    ClientConfig, RootCertStore, SupportedProtocolVersion,
    version::{TLS12, TLS13},
};
use tokio_rustls::TlsConnector;

use super::{enter, log_in};

fn trusting(roots: &RootCertStore, version: &'static SupportedProtocolVersion) -> Arc<ClientConfig> {
    ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots.clone())
        .with_no_client_auth()
        .into()
}

#[tokio::test]
async fn tls_works_in_both_versions_and_follows_its_files() {
    let tuning = "backlog = 16\nno_delay = false\nkeep_alive = '1m'\nreceive_buffer_bytes = 65536";
    let toml = format!("worker_threads = 1\n[connect]\ntls_cert_file = 'tls.crt'\ntls_key_file = 'tls.key'\n{tuning}");
    let site = Site::new(Urls::default(), &toml);
    let old = site.certify();
    let server = site.start("longline serve", &[]).await;
    let handshake = async |port, roots: &RootCertStore, version| {
        let (connector, name) = (TlsConnector::from(trusting(roots, version)), "127.0.0.1".try_into().unwrap());
        connector.connect(name, tcp_from(1, port).await).await
    };
    for version in [&TLS12, &TLS13] {
        let stream = handshake(server.ws, &old, version).await.unwrap();
        log_in(Socket::upgrade(stream, &[]).await.unwrap()).await.unwrap();
        handshake(server.tcp, &old, version).await.unwrap();
    }
    let mut options = Options::new(format!("wss://127.0.0.1:{}/ws", server.ws), token("bob"));
    options.tls = Some(trusting(&old, &TLS13));
    let bob = User::connect(options).await;

    let new = site.certify();
    until("the new certificate is served", async || handshake(server.ws, &new, &TLS13).await.is_ok()).await;
    server.api.send("alice", "bob", "hello").await;
    bob.has(&["hello"]).await;
    assert_eq!(bob.closes(), []);
}

#[tokio::test]
async fn large_frames_are_compressed_for_those_who_ask() {
    let deployment = Deployment::single("[connect]\ncompress_above_bytes = 1024").await;
    let gateway = &deployment.gateways[0];
    let (sdk, mut plain, mut asking) =
        (gateway.user("bob", "").await, gateway.socket("bob", "").await, Socket::dial(gateway.ws).await);
    let login = v1::Login { protocol_version: 1, token: token("bob"), accept_deflate: true, ..v1::Login::default() };
    asking.write(client_frame::Body::Login(login)).await;
    asking.welcome().await.unwrap();

    let (mut alice, large) = (gateway.socket("alice", "").await, "x".repeat(30_000));
    alice.send("bob", "1", "small").await.unwrap();
    alice.send("bob", "2", &large).await.unwrap();
    assert_eq!([asking.event().await.seq, plain.event().await.seq, plain.event().await.seq], [1, 1, 2]);
    assert!(asking.pick(|body| if let Body::Deflated(bytes) = body { Some(bytes.len()) } else { None }).await < 1_000);
    sdk.has(&["small", &large]).await;
}

#[tokio::test]
async fn without_file_descriptors_newcomers_are_refused_and_the_rest_go_on() {
    let site = Site::new(Urls::default(), "");
    let server = site.start("prlimit --nofile=200:200 longline serve", &[]).await;
    let mut inside = Vec::new();
    let refusal = loop {
        match enter(1, server.ws, &[]).await {
            Ok(socket) => inside.push(socket),
            Err(reason) => break reason,
        }
    };
    assert!(refusal == CloseReason::TooManyConnections && inside.len() > 100);

    // The HTTP port takes the descriptors that the gateway had kept back.
    let hogs = futures_util::future::join_all((0..150).map(|_| tcp_from(1, server.api.port))).await;
    server.logs("cannot accept connections").await;
    inside[0].send("bob", "1", "hi").await.unwrap();
    drop((hogs, inside));
    server.metric_reaches("connect_connections", 0.0).await;
    enter(1, server.ws, &[]).await.unwrap();
    assert!(server.log().matches("cannot accept connections").count() < 100, "it spins");
}

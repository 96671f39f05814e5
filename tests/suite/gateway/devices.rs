//! A user's devices, across gateways.

use im_client::Update;
use im_proto::v1::CloseReason;
use im_tests::{Deployment, Flow, Proxy, Socket, User, sleep_ms, token, until};
use serde_json::json;

#[tokio::test]
async fn a_sixth_device_is_refused_unless_another_is_dead() {
    let deployment = Deployment::cluster("").await;
    let [one, other] = &deployment.gateways;
    let (link, mut five) = (Proxy::to(one.ws).await, Vec::new());
    for (device, port) in [link.port, one.ws, one.ws, other.ws, other.ws].into_iter().enumerate() {
        five.push(User::connect(User::options(port, "bob", &device.to_string())).await);
    }
    let sixth = async || Socket::dial(other.ws).await.log_in(&token("bob"), "sixth").await;
    assert_eq!(sixth().await.unwrap_err().reason(), CloseReason::TooManyDevices);
    link.set(Flow::Frozen);
    sixth().await.unwrap();
    assert!(five[1..].iter().all(|device| device.closes().is_empty()));
}

#[tokio::test]
async fn of_two_clients_of_one_device_exactly_one_stays() {
    let deployment = Deployment::cluster("").await;
    let [one, other] = &deployment.gateways;
    for (user, second, at_once) in [("a", one, false), ("b", other, false), ("c", one, true), ("d", other, true)] {
        let first = User::start(User::options(one.ws, user, "tab"), Default::default());
        if !at_once {
            first.hears("it has caught up", |update| *update == Update::CaughtUp).await;
        }
        let tabs = [first, User::start(User::options(second.ws, user, "tab"), Default::default())];
        let closes = || Vec::from_iter(tabs.iter().flat_map(User::closes).map(|close| close.reason()));
        until("one is replaced", async || !closes().is_empty()).await;
        // Time enough for a client that wrongly comes back to do so.
        sleep_ms(1_000).await;
        deployment.api().send("someone", user, "hello").await;
        tabs.iter().find(|tab| tab.closes().is_empty()).unwrap().has(&["hello"]).await;
        assert_eq!(closes(), [CloseReason::Replaced]);
    }
}

#[tokio::test]
async fn a_device_is_not_kicked_by_its_own_past() {
    let deployment = Deployment::cluster("").await;
    let [one, other] = &deployment.gateways;
    let wifi = Proxy::to(one.ws).await;
    let mut options = User::options(wifi.port, "bob", "phone");
    options.urls.push(other.url());
    let bob = User::connect(options).await;
    wifi.set(Flow::Frozen);
    bob.say(&im_client::Target::user("bob"), "note").await;
    one.metric_reaches("connect_connections", 0.0).await;

    assert!(bob.closes().iter().all(|close| close.reason() != CloseReason::Replaced));
    assert_eq!(deployment.api().get("/v1/users/bob/presence").await["devices"], json!(["phone"]));
    deployment.api().send("alice", "bob", "hello").await;
    bob.has(&["note", "hello"]).await;
}

#[tokio::test]
async fn a_login_that_its_client_gave_up_replaces_nobody() {
    let deployment = Deployment::cluster("").await;
    let [one, other] = &deployment.gateways;
    let mut abandoned = Socket::dial(one.ws).await;
    one.freeze();
    abandoned.write(im_tests::socket::login(&token("bob"), "phone")).await;
    drop(abandoned);
    let mut current = other.socket("bob", "phone").await;
    one.thaw();
    one.metric_reaches("connect_refusals_total{reason=\"lost\"}", 1.0).await;
    current.ping().await;
}

//! The commands, and how a server starts or says why it does not.

use im_tests::{
    Deployment, Flow, Node, Process, Proxy, Site, free_port,
    process::{Signal, command, output, program},
    servers::{Private, Urls, postgres_url},
    until,
};
use serde_json::{Value, json};

#[tokio::test]
async fn dev_needs_no_setting_and_the_other_commands_find_it() {
    let folder = tempfile::tempdir().unwrap();
    let longline = |line: &str| {
        let mut command = std::process::Command::new(program("longline"));
        command.args(line.split(' ')).current_dir(&folder);
        command
    };
    let dev = Node::spawn(longline("dev"), &[]);
    dev.logs("tail --as bob").await;
    let run = async |line: &str| output(longline(line)).await;

    let ack = run("send --as alice --to bob --id first hello").await.unwrap();
    let token = run("token alice").await.unwrap();
    let again = format!("send --url {} --token {} --to bob --id first other", dev.url(), token.trim());
    assert_eq!(run(&again).await.as_ref(), Ok(&ack));
    let tail = Process::spawn(longline("tail --as bob --json"));
    tail.logs("hello").await;
    run("send --as alice --to bob live").await.unwrap();
    tail.logs("live").await;
    let lines: Vec<Value> = tail.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let (ack, fields) = (serde_json::from_str::<Value>(&ack).unwrap(), ["conversation", "seq", "id", "sender", "type"]);
    assert_eq!(
        json!(fields.map(|field| &lines[0][field])),
        json!([ack["conversation"], 1, ack["id"], "alice", "message"])
    );
    assert_eq!(lines.len(), 2);

    let foreign = format!("send --url {} --token {} --to bob hi", dev.url(), im_tests::token("alice"));
    assert!(run(&foreign).await.unwrap_err().contains("signature is wrong"));
    let stranger = format!("send --as eve --conversation {} hi", ack["conversation"].as_str().unwrap());
    assert!(run(&stranger).await.unwrap_err().contains("not_a_member"));
    for mode in ["direct --rate 50", "group --rate 50", "devices --rate 50"] {
        let figures = run(&format!("bench {mode} --connections 2 --seconds 1 --json")).await.unwrap();
        let figures: Value = serde_json::from_str(&figures).unwrap();
        assert_eq!(json!([figures["delivered"], figures["lost"]]), json!([50, 0]), "{mode}");
    }
    let scale =
        run("bench scale --members 50 --conversations 20 --other-conversations 20 --events 200 --json").await.unwrap();
    assert!(serde_json::from_str::<Value>(&scale).unwrap()["open_long_log"]["ratio"].is_f64());
}

#[tokio::test]
async fn the_terminal_client_lists_reads_and_writes() {
    let deployment = Deployment::single("").await;
    let bob = deployment.gateways[0].user("bob", "").await;
    bob.say(&im_client::Target::user("alice"), "good morning").await;
    let socket = deployment.site.path("tmux").display().to_string();
    let tmux = async |line: &str| output(command(&format!("tmux -S {socket} {line}"))).await;
    let mut server = command(&format!("tmux -D -S {socket} -f /dev/null"));
    server.env("LONGLINE__AUTH__SECRET", im_tests::deployment::SECRET);
    let _server = Process::spawn(server);
    until("tmux listens", async || deployment.site.path("tmux").exists()).await;
    let chat = format!("{} chat --as alice --url {}", program("longline").display(), deployment.gateways[0].url());
    tmux(&format!("new-session -d -x 100 -y 24 {chat}")).await.unwrap();
    let shows = async |text: &str| until(text, async || tmux("capture-pane -p").await.unwrap().contains(text)).await;

    shows("good morning").await;
    bob.typing(im_client::Target::user("alice"));
    shows("typing").await;
    tmux("send-keys hello Enter").await.unwrap();
    bob.has(&["good morning", "hello"]).await;
    deployment.api().send("carol", "alice", "another").await;
    shows("carol").await;
}

#[tokio::test]
async fn a_client_that_wakes_from_sleep_catches_up_by_itself() {
    let toml = "[heartbeat]\ncheck_interval = '200ms'\nping_after = '200ms'\nmiss_after = '400ms'";
    let deployment = Deployment::single(toml).await;
    let tail = Process::spawn(deployment.site.command("longline tail --as bob --json"));
    tail.logs("connected as bob").await;
    tail.freeze();
    deployment.gateways[0].metric_reaches("connect_closes_total{reason=\"heartbeat_timeout\"}", 1.0).await;
    let alice = deployment.gateways[0].user("alice", "").await;
    let send =
        |number: u32| alice.send(im_client::Target::user("bob"), im_proto::v1::Content::text(format!("m{number}.")));
    futures_util::future::try_join_all((1..=1_100).map(send)).await.unwrap();
    tail.thaw();
    for number in 1_101..=1_200 {
        send(number).await.unwrap();
    }
    tail.logs("m1200.").await;
    let log = tail.log();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert!(events.map(|event| event["seq"].as_u64().unwrap()).eq(1..=1_200));
}

#[tokio::test]
async fn a_start_that_cannot_work_names_the_cause() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (line, toml, setting, named) in [
        ("longline serve", "[limits]\ndevices = 3", None, "limits.devices"),
        ("longline serve", "", Some(("LIMITS__EXEMPT", "nonsense")), "LONGLINE__LIMITS__EXEMPT"),
        ("longline serve", "[heartbeat]\nping_after = '1h'", None, "heartbeat.ping_after"),
        ("longline serve", "", Some(("CONNECT__LISTEN", &*taken)), "connect.listen"),
        ("longline serve", "", Some(("AUTH__SECRET", "")), "auth.secret is not set"),
        ("longline serve", "", Some(("API_KEY", "short")), "at least 32 bytes"),
        ("longline dev", "", Some(("CONNECT__LISTEN", "0.0.0.0:1")), "loopback"),
        ("im-connect", "", None, "connect.business_url"),
        ("im-business", "", None, "database.url"),
    ] {
        let site = Site::new(Urls::default(), toml);
        let node = site.spawn(line, setting.as_slice());
        assert!(!node.exit().await.success() && node.log().contains(named), "{named}: {}", node.log());
    }
}

#[tokio::test]
async fn servers_that_would_miss_each_others_pushes_are_refused() {
    let shared = Urls::shared().await;
    for urls in [Urls::default(), Urls { database: shared.database.clone(), ..Urls::default() }] {
        let site = Site::new(urls, "");
        let (_first, second) = (site.start("longline serve", &[]).await, site.spawn("longline serve", &[]));
        assert!(!second.exit().await.success() && second.log().contains("another Longline server"), "{}", second.log());
    }
    let site = Site::new(shared, "");
    let _first = site.start("im-business", &[]).await;
    let second = site.spawn("im-business", &[("DATABASE__URL", &im_tests::servers::new_database().await)]);
    assert!(!second.exit().await.success() && second.log().contains("another database"), "{}", second.log());
}

#[tokio::test]
async fn a_service_waits_unready_for_what_it_needs() {
    let servers = Private::start().await;
    let (postgres, redis, nats) =
        tokio::join!(Proxy::to(servers.postgres.port), Proxy::to(servers.redis.port), Proxy::to(servers.nats.port));
    [&postgres, &redis, &nats].iter().for_each(|proxy| proxy.set(Flow::Cut));
    let local = |scheme, proxy: &Proxy| format!("{scheme}://127.0.0.1:{}", proxy.port);
    let urls =
        Urls { database: postgres_url(postgres.port), redis: local("redis", &redis), nats: local("nats", &nats) };
    let site = Site::new(urls, "");
    let business = site.spawn("im-business", &[]);
    let gateway = site.spawn_gateway("im-connect", [business.grpc, free_port()]);
    for (proxy, name, gateway_awaits) in
        [(nats, "NATS", "NATS"), (redis, "Redis", "Redis"), (postgres, "PostgreSQL", "im-business")]
    {
        for (node, name) in [(&business, name), (&gateway, gateway_awaits)] {
            let reason = format!("waiting for {name}");
            until(&reason, async || node.ops("/readyz").await.starts_with(&reason)).await;
            node.logs(&reason).await;
        }
        proxy.set(Flow::Up);
        tokio::spawn(async move { (std::future::pending::<()>().await, proxy) });
    }
    gateway.ready().await;
    assert_eq!(gateway.socket("alice", "").await.send("bob", "1", "hi").await.unwrap().seq, 1);

    let wrong = [
        ("CLUSTER_SECRET", &*"x".repeat(32)),
        ("CONNECT__BUSINESS_URL", &format!("http://127.0.0.1:{}", business.grpc)),
    ];
    let impostor = site.spawn("im-connect", &wrong);
    until("it is refused", async || impostor.ops("/readyz").await.contains("cluster_secret")).await;
    impostor.signal(Signal::TERM);
    assert!(impostor.exit().await.success());
}

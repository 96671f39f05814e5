//! Whose address counts. A ban on 127.0.0.5 shows which one the gateway has taken.

use im_proto::v1::CloseReason::{self, Banned};
use im_tests::{
    Deployment, Process, Socket, free_port,
    process::{command, listening},
    socket::tcp_from,
    until,
};
use serde_json::json;
use tokio::io::AsyncWriteExt as _;

use super::{enter, log_in};

async fn behind_a_proxy(settings: &str) -> Deployment {
    let deployment = Deployment::single(&format!("[connect]\ntrusted_proxies = ['127.0.0.1']\n{settings}")).await;
    deployment.api().post("/v1/bans", json!({ "network": "127.0.0.5" })).await;
    until("the ban holds", async || enter(5, deployment.gateways[0].ws, &[]).await.is_err()).await;
    deployment
}

#[tokio::test]
async fn behind_nginx_the_address_is_the_one_that_nginx_saw() {
    for header in ["x-forwarded-for", "x-real-ip"] {
        let limits = "[limits]\naddress_connections = 2\naddress_counts_logged_in = true";
        let deployment = behind_a_proxy(&format!("forwarded_header = '{header}'\n{limits}")).await;
        let (gateway, port, folder) = (deployment.gateways[0].ws, free_port(), deployment.site.folder.path());
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
        let configuration = include_str!("../../../deploy/nginx/nginx.conf")
            .replace("listen 80;", &format!("listen 127.0.0.1:{port};"))
            .replace("127.0.0.1:8085", &format!("127.0.0.1:{gateway}"))
            .replace("include /etc/nginx/modules-enabled/*.conf;", "")
            .replace("server_tokens off;", &temporary.concat());
        std::fs::write(folder.join("nginx.conf"), configuration + "daemon off; pid nginx.pid; error_log stderr;")
            .unwrap();
        let _nginx = Process::spawn(command(&format!("nginx -e stderr -p {} -c nginx.conf", folder.display())));
        listening(port).await;

        assert_eq!(enter(5, port, &[(header, "192.0.2.1")]).await.err(), Some(Banned));
        assert_eq!(enter(5, gateway, &[(header, "192.0.2.1")]).await.err(), Some(Banned));
        let mut users = Vec::new();
        for host in [6, 6, 7, 8, 9] {
            users.push(enter(host, port, &[(header, "127.0.0.5")]).await.unwrap());
        }
        assert_eq!(enter(6, port, &[]).await.err(), Some(CloseReason::TooManyConnections));
        enter(10, gateway, &[(header, "127.0.0.5")]).await.unwrap();
        deployment.gateways[0].logs("127.0.0.6").await;
    }
}

#[tokio::test]
async fn the_proxy_protocol_counts_in_both_versions_and_only_from_a_trusted_proxy() {
    let deployment = behind_a_proxy("proxy_protocol = true").await;
    let version_1 = |host| format!("PROXY TCP4 127.0.0.{host} 127.0.0.1 1000 80\r\n").into_bytes();
    let version_2 =
        |host| [&b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c"[..], &[127, 0, 0, host, 127, 0, 0, 1, 3, 232, 0, 80]].concat();
    let through = async |proxy, header: Vec<u8>| {
        let mut stream = tcp_from(proxy, deployment.gateways[0].ws).await;
        stream.write_all(&header).await.unwrap();
        Some(log_in(Socket::upgrade(stream, &[]).await?).await.map(drop))
    };
    for header in [version_1, version_2] {
        assert_eq!(through(1, header(5)).await, Some(Err(Banned)));
        assert_eq!(through(1, header(6)).await, Some(Ok(())));
        assert_eq!(through(2, header(6)).await, None);
    }
    assert_eq!(through(1, Vec::new()).await, None);
}

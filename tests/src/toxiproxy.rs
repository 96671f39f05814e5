//! Links that can be cut, delayed or silenced.

use serde_json::{Value, json};

use crate::{
    Process,
    api::http,
    free_port,
    process::{command, listening},
};

pub struct Toxiproxy {
    port: u16,
    _process: Process,
}

/// One proxy, which is named after its port.
#[derive(Clone, Copy)]
pub struct Link {
    pub port: u16,
    control: u16,
}

impl Toxiproxy {
    pub async fn start() -> Self {
        let port = free_port();
        let _process =
            Process::spawn(command(&format!("env LOG_LEVEL=error toxiproxy-server -host 127.0.0.1 -port {port}")));
        listening(port).await;
        Self { port, _process }
    }

    pub async fn link_to(&self, target: u16) -> Link {
        let link = Link { port: free_port(), control: self.port };
        let proxy = json!({ "name": link.port.to_string(), "listen": local(link.port), "upstream": local(target) });
        post(self.port, "", proxy).await;
        link
    }
}

impl Link {
    pub async fn cut(self) {
        self.update("", json!({ "enabled": false })).await;
    }

    pub async fn redirect(self, target: u16) {
        self.update("", json!({ "upstream": local(target) })).await;
    }

    /// `stream` is `upstream` or `downstream`, as seen from the side that connects.
    pub async fn poison(self, stream: &str, kind: &str, attributes: Value) {
        self.update("/toxics", json!({ "name": stream, "stream": stream, "type": kind, "attributes": attributes }))
            .await;
    }

    pub async fn black_hole(self) {
        for stream in ["upstream", "downstream"] {
            self.poison(stream, "timeout", json!({ "timeout": 0 })).await;
        }
    }

    pub async fn heal(self) {
        for stream in ["upstream", "downstream"] {
            // One that is not there gives 404.
            let url = format!("http://{}/proxies/{}/toxics/{stream}", local(self.control), self.port);
            http().delete(url).send().await.unwrap();
        }
        self.update("", json!({ "enabled": true })).await;
    }

    async fn update(self, path: &str, body: Value) {
        post(self.control, &format!("/{}{path}", self.port), body).await;
    }
}

async fn post(control: u16, path: &str, body: Value) {
    let request = http().post(format!("http://{}/proxies{path}", local(control))).json(&body);
    request.send().await.unwrap().error_for_status().unwrap();
}

fn local(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

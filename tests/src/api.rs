//! The HTTP API, as an app's backend calls it.

use std::sync::LazyLock;

use im_proto::v1::{Ack, Error, Event};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{PATIENCE, deployment::SECRET};

pub fn http() -> &'static reqwest::Client {
    // Each test has a runtime of its own, which a pooled connection would not outlive.
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap()
    });
    &CLIENT
}

#[derive(Clone, Copy)]
pub struct Api {
    pub port: u16,
}

impl Api {
    pub fn new(port: u16) -> Self {
        Self { port }
    }

    /// No answer at all counts as `Unavailable`.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, Error> {
        let request = http().request(method, format!("http://127.0.0.1:{}{path}", self.port)).bearer_auth(SECRET);
        let request = if body.is_null() { request } else { request.json(body) };
        let lost = |error: reqwest::Error| Error::unavailable(&error.to_string());
        let response = request.send().await.map_err(lost)?;
        if response.status().is_success() {
            response.json().await.map_err(lost)
        } else {
            Err(response.json().await.map_err(lost)?)
        }
    }

    pub async fn try_get(&self, path: &str) -> Result<Value, Error> {
        self.call(Method::GET, path, &Value::Null).await
    }

    pub async fn try_post(&self, path: &str, body: &Value) -> Result<Value, Error> {
        self.call(Method::POST, path, body).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.try_get(path).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, &body).await.unwrap()
    }

    pub async fn delete(&self, path: &str) -> Value {
        self.call(Method::DELETE, path, &Value::Null).await.unwrap()
    }

    /// A direct message, whose text is also its `client_msg_id`.
    pub async fn try_send(&self, from: &str, to: &str, text: &str) -> Result<Ack, Error> {
        let body = json!({ "from": from, "to": to, "text": text, "client_msg_id": text });
        Ok(serde_json::from_value(self.try_post("/v1/messages", &body).await?).unwrap())
    }

    pub async fn send(&self, from: &str, to: &str, text: &str) -> Ack {
        self.try_send(from, to, text).await.unwrap()
    }

    /// Gives the new conversation.
    pub async fn group(&self, body: Value) -> String {
        self.post("/v1/groups", body).await["conversation"].as_str().unwrap().to_owned()
    }

    /// A conversation's whole log, as it is stored.
    pub async fn log(&self, conversation: &str) -> Vec<Event> {
        serde_json::from_value(self.log_as_json(conversation).await.into()).unwrap()
    }

    pub async fn log_as_json(&self, conversation: &str) -> Vec<Value> {
        let (mut events, mut after) = (Vec::new(), 0);
        loop {
            let page = self.get(&format!("/v1/conversations/{conversation}/events?limit=500&after={after}")).await;
            events.extend_from_slice(page["events"].as_array().unwrap());
            if page["more"] == false {
                return events;
            }
            after = page["last_seq"].as_u64().unwrap();
        }
    }
}

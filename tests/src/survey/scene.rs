//! What the user whose calls are timed already has.

use futures_util::{StreamExt as _, stream};
use serde::Serialize;
use serde_json::json;

use super::Cluster;
use crate::{User, random_name, token};

pub(super) struct Scene {
    /// One in five is a group.
    conversations: usize,
    /// In the group, which must have room for one more.
    members: usize,
    messages: usize,
    watched: usize,
    body_bytes: usize,
    file_bytes: usize,
}

/// A scene as it is stored, and the way to it. The TypeScript SDK gets it as JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stage {
    pub url: String,
    pub http_url: String,
    pub user: String,
    pub token: String,
    pub group: String,
    pub messages: u64,
    pub watched: Vec<String>,
    pub body: String,
    pub file_bytes: usize,
}

impl Scene {
    pub const SMALL: Self =
        Self { conversations: 20, members: 10, messages: 200, watched: 5, body_bytes: 128, file_bytes: 10 << 10 };
    pub const LARGE: Self = Self {
        conversations: 5_000,
        members: 99_999,
        messages: 100_000,
        watched: 200,
        body_bytes: 8_192,
        file_bytes: 50 << 20,
    };

    pub async fn build(&self, cluster: &Cluster) -> Stage {
        let (api, user) = (cluster.businesses[0].api, random_name());
        let members = Vec::from_iter((1..self.members).map(|number| format!("{user}-{number}")));
        let group = api.group(json!({ "owner": user, "members": members })).await;
        let start = async |number: usize| match format!("peer-{number}") {
            peer if number.is_multiple_of(5) => drop(api.group(json!({ "members": [&user, peer] })).await),
            peer => drop(api.send(&peer, &user, "hello").await),
        };
        stream::iter(0..self.conversations).for_each_concurrent(50, start).await;

        let writer = User::connect(User::options(cluster.gateway.ws, &members[0], "")).await;
        let (target, text) = (im_client::Target::conversation(&group), "x".repeat(128));
        stream::iter(0..self.messages).for_each_concurrent(500, async |_| _ = writer.say(&target, &text).await).await;
        Stage {
            url: cluster.gateway.url(),
            http_url: format!("http://127.0.0.1:{}", cluster.businesses[0].http),
            token: token(&user),
            user,
            group,
            messages: self.messages as u64,
            watched: members[..self.watched].into(),
            body: (0..self.body_bytes).map(|_| rand::random_range('a'..='z')).collect(),
            file_bytes: self.file_bytes,
        }
    }
}

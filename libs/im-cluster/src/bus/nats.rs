//! The bus on NATS: `NAMESPACE.push.GATEWAY` for each gateway, and `NAMESPACE.push.all`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context as _, ensure};
use async_nats::{Client, ConnectOptions, Event, ServerAddr, connection::State};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt as _, stream::BoxStream};
use percent_encoding::percent_decode_str;

use super::{Bus, Destination};
use crate::GatewayId;

#[derive(Debug, Clone, Default)]
pub struct NatsOptions {
    /// One server, or several with commas.
    pub url: String,
    pub credentials_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

pub struct NatsBus {
    client: Client,
    namespace: String,
}

impl NatsBus {
    /// Returns at once, and connects in the background for as long as it takes.
    pub async fn new(options: &NatsOptions, namespace: &str) -> anyhow::Result<Self> {
        let servers = options.url.split(',').map(|url| url.trim().parse());
        let servers: Vec<ServerAddr> = servers.collect::<Result<_, _>>().context("nats.url")?;
        let mut connect = ConnectOptions::new()
            .name("longline")
            .retry_on_initial_connect()
            .ping_interval(Duration::from_secs(5))
            .reconnect_delay_callback(|attempt| Duration::from_millis(100) * attempt.saturating_sub(1).min(10) as u32)
            .subscription_capacity(1024)
            .event_callback(|event| async move {
                match event {
                    Event::Connected => tracing::info!("connected to NATS"),
                    Event::ClientError(error) => tracing::debug!("NATS: {error}"),
                    other => tracing::warn!("NATS: {other}"),
                }
            });
        // The library does not send the credentials in a URL by itself.
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match servers.first().map(|server| (server.username(), server.password())) {
            Some((Some(user), Some(password))) => connect = connect.user_and_password(decode(user), decode(password)),
            Some((Some(token), None)) => connect = connect.token(decode(token)),
            _ => {}
        }
        if let Some(file) = &options.credentials_file {
            connect = connect.credentials_file(file).await.context("nats.credentials_file")?;
        }
        if let Some(file) = &options.ca_file {
            std::fs::metadata(file).context("nats.ca_file")?;
            connect = connect.add_root_certificates(file.clone()).require_tls(true);
        }
        Ok(Self { client: connect.connect(servers).await.context("nats.url")?, namespace: namespace.to_owned() })
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.client.connection_state() == State::Connected,
            "not connected: check nats.url and its credentials"
        );
        Ok(())
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    fn subject(&self, destination: Destination) -> String {
        match destination {
            Destination::Gateway(gateway) => format!("{}.push.{gateway}", self.namespace),
            Destination::AllGateways => format!("{}.push.all", self.namespace),
        }
    }
}

#[async_trait]
impl Bus for NatsBus {
    async fn publish(&self, to: Destination, payload: Bytes) -> anyhow::Result<()> {
        // A push held back through an outage would arrive long after the journal had repaired it.
        self.check()?;
        Ok(tokio::time::timeout(Duration::from_millis(250), self.client.publish(self.subject(to), payload)).await??)
    }

    async fn subscribe(&self, gateway: GatewayId) -> anyhow::Result<BoxStream<'static, Bytes>> {
        let own = self.client.subscribe(self.subject(Destination::Gateway(gateway))).await?;
        let all = self.client.subscribe(self.subject(Destination::AllGateways)).await?;
        Ok(futures_util::stream::select(own, all).map(|message| message.payload).boxed())
    }
}

//! Finding the instances of im-business, new ones included, and keeping a stream to each.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{body::Body, codegen::http, transport::Endpoint};

use super::{Client, Transport, lane, transport};
use crate::gateway::Gateway;

const RESOLVE_EVERY: Duration = Duration::from_secs(2);

/// Where im-business is.
pub struct Business(Place);

enum Place {
    /// Each is `host:port`.
    Names(Vec<String>),
    InProcess(Transport),
}

impl Business {
    /// `urls` is the `connect.business_url` setting.
    pub fn at(urls: &str) -> anyhow::Result<Self> {
        let name = |text: &str| {
            let url = url::Url::parse(text.trim())?;
            ensure!(url.scheme() == "http", "{text} does not start with http://");
            Ok(format!("{}:{}", url.host_str().context("it has no host")?, url.port_or_known_default().unwrap_or(80)))
        };
        Ok(Self(Place::Names(
            urls.split(',').map(name).collect::<anyhow::Result<_>>().context("connect.business_url")?,
        )))
    }

    pub fn in_process<S>(service: S) -> Self
    where
        S: tower::Service<http::Request<Body>, Response = http::Response<Body>, Error = !, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        Self(Place::InProcess(transport(service)))
    }
}

pub(crate) async fn connect(gateway: Arc<Gateway>, business: Business) {
    let names = match business.0 {
        Place::InProcess(service) => {
            return keep_open(gateway, move || service.clone(), CancellationToken::new()).await;
        }
        Place::Names(names) => names,
    };
    let mut resolved: HashMap<&str, Vec<SocketAddr>> = HashMap::new();
    let mut lanes: HashMap<SocketAddr, DropGuard> = HashMap::new();
    loop {
        for name in &names {
            // While a name cannot be resolved, its last addresses stay in use.
            match tokio::net::lookup_host(name).await {
                Ok(addresses) => drop(resolved.insert(name, addresses.collect())),
                Err(error) => *gateway.upstream.last_failure.lock() = format!("cannot resolve {name}: {error}"),
            }
        }
        lanes.retain(|address, _| resolved.values().flatten().any(|known| known == address));
        for &address in resolved.values().flatten() {
            let Ok(endpoint) = Endpoint::from_shared(format!("http://{address}")) else { continue };
            lanes.entry(address).or_insert_with(|| {
                let retired = CancellationToken::new();
                tokio::spawn(keep_open(gateway.clone(), move || dial(&endpoint), retired.clone()));
                retired.drop_guard()
            });
        }
        tokio::time::sleep(RESOLVE_EVERY).await;
    }
}

/// The pings notice a frozen instance or a silent link well before any request's deadline.
fn dial(endpoint: &Endpoint) -> Transport {
    let endpoint = endpoint.clone().connect_timeout(Duration::from_secs(2)).keep_alive_while_idle(true);
    let endpoint =
        endpoint.http2_keep_alive_interval(Duration::from_secs(1)).keep_alive_timeout(Duration::from_secs(2));
    transport(endpoint.connect_lazy())
}

async fn keep_open(gateway: Arc<Gateway>, dial: impl Fn() -> Transport, retired: CancellationToken) {
    while !retired.is_cancelled() {
        let client = Client::new(dial()).max_decoding_message_size(64 * 1024 * 1024);
        if let Err(error) = lane::run(&gateway, client, &retired).await {
            *gateway.upstream.last_failure.lock() = format!("{error:#}");
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(100..400))).await;
    }
}

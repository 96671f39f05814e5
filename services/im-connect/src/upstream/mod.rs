//! Requests to im-business: one long-lived stream to each of its instances.

mod answers;
mod discovery;
mod lane;

use std::sync::Arc;

use anyhow::Context as _;
use arc_swap::ArcSwap;
use im_core::link::Link;
use im_proto::{
    internal::{Call, answer::Outcome, business_service_client::BusinessServiceClient, call},
    v1::Error,
};
use im_runtime::{Config, trace::Span};
use prost::Message as _;
use tokio::sync::oneshot;
use tonic::{
    body::Body,
    codegen::http,
    metadata::{Ascii, MetadataValue},
};
use tower::{BoxError, util::BoxCloneSyncService};

pub use self::discovery::Business;
pub(crate) use self::discovery::connect;
use self::lane::{Lane, Pending, Waiter};
use crate::gateway::Gateway;

/// Anything that speaks gRPC: a connection, or im-business itself in the same process.
pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::Status>;
pub(crate) type Client = BusinessServiceClient<Transport>;

pub(crate) struct Upstream {
    /// Those that take new calls.
    lanes: ArcSwap<Vec<Arc<Lane>>>,
    authorization: MetadataValue<Ascii>,
    /// Why the last attempt to open a stream failed.
    last_failure: parking_lot::Mutex<String>,
}

/// A client's request, whose answer goes to its connection.
pub(crate) struct Request<'a> {
    pub frame_id: u64,
    pub kind: call::Kind,
    pub weight: u32,
    /// How full the way to im-business may be, in percent of its limit, for this request to get in.
    pub queue_percent: usize,
    pub traceparent: &'a str,
}

impl Upstream {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let header = format!("Bearer {}", config.cluster_secret.expose());
        let mut authorization: MetadataValue<Ascii> = header.parse().context("cluster_secret must be printable")?;
        authorization.set_sensitive(true);
        Ok(Self { lanes: ArcSwap::default(), authorization, last_failure: "not connected yet".to_owned().into() })
    }

    /// For the calls that do not go on a stream.
    pub fn any_client(&self) -> anyhow::Result<Client> {
        self.lane(rand::random()).map(|lane| lane.client.clone()).with_context(|| self.last_failure.lock().clone())
    }

    pub fn authorized<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request.metadata_mut().insert("authorization", self.authorization.clone());
        request
    }

    /// One connection keeps to one instance, which keeps its requests in order.
    fn lane(&self, connection: u64) -> Option<Arc<Lane>> {
        let lanes = self.lanes.load();
        lanes.get(connection.checked_rem(lanes.len() as u64)? as usize).cloned()
    }
}

impl Gateway {
    pub fn forward(self: &Arc<Self>, link: &Arc<Link>, request: Request) {
        let Request { frame_id, kind, weight, queue_percent, traceparent } = request;
        let span = Span::enter("connect.request", traceparent);
        let (user, traceparent) = ((&link.user).into(), span.traceparent());
        link.state.lock().in_flight += weight;
        let call = Call { id: 0, user, connection: link.id, frame_id, traceparent, kind: Some(kind) };
        if let Err(error) =
            self.submit(call, Waiter::Client { link: link.clone(), frame_id, weight }, queue_percent, span)
        {
            self.reply(link, weight, &[self.error_frame(frame_id, error)]);
        }
    }

    /// A call of the gateway's own. It is made at once, whether or not the answer is awaited.
    pub fn ask(&self, user: &str, connection: u64, kind: call::Kind) -> impl Future<Output = Option<Outcome>> + use<> {
        let (sender, receiver) = oneshot::channel();
        let call = Call { user: user.into(), connection, kind: Some(kind), ..Call::default() };
        let submitted = self.submit(call, Waiter::Gateway(sender), 100, Span::default());
        async move {
            match submitted {
                Ok(()) => receiver.await.ok().flatten(),
                Err(error) => Some(Outcome::Error(error)),
            }
        }
    }

    fn submit(&self, call: Call, waiter: Waiter, queue_percent: usize, span: Span) -> Result<(), Error> {
        let lane = self.upstream.lane(call.connection).ok_or_else(answers::unavailable)?;
        let cost = 1 + call.encoded_len() as i64 / 1024;
        let submitted = if self.metrics.in_flight.inc_by(cost)
            >= (self.runtime.config().connect.max_in_flight * queue_percent / 100) as i64
        {
            Err(Error::busy())
        } else {
            lane.submit(call, Pending { waiter, cost, since: std::time::Instant::now(), _span: span })
        };
        submitted.inspect_err(|_| _ = self.metrics.in_flight.dec_by(cost))
    }
}

fn transport<S, E: Into<BoxError>>(service: S) -> Transport
where
    S: tower::Service<http::Request<Body>, Response = http::Response<Body>, Error = E, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    BoxCloneSyncService::new(tower::ServiceExt::map_err(service, |error: E| tonic::Status::from_error(error.into())))
}

//! The service that gateways call.

mod calls;
mod devices;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt as _, stream::BoxStream};
use im_chat::Read;
use im_proto::internal::{
    Answer, ExchangeRequest, ExchangeResponse, ListBansRequest, ListBansResponse, ReadJournalRequest,
    ReadJournalResponse,
    business_service_server::{BusinessService, BusinessServiceServer},
};
use prost::Message as _;
use tokio::{net::TcpListener, sync::mpsc};
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};

use crate::Service;

const RESPONSE_BYTES: usize = 1024 * 1024;

pub struct Grpc {
    service: Arc<Service>,
    /// A caller in the same process needs no secret.
    authenticates: bool,
}

pub(crate) async fn serve(service: Arc<Service>, listener: TcpListener) {
    let stop = service.draining.clone().cancelled_owned();
    let served = Server::builder()
        .max_concurrent_streams(64)
        .http2_keepalive_interval(Some(Duration::from_secs(5)))
        .http2_keepalive_timeout(Some(Duration::from_secs(10)))
        .add_service(BusinessServiceServer::new(Grpc { service, authenticates: true }))
        .serve_with_incoming_shutdown(TcpIncoming::from(listener).with_nodelay(Some(true)), stop);
    if let Err(error) = served.await {
        tracing::error!(%error, "the gRPC server has failed");
    }
}

impl Grpc {
    pub(crate) fn in_process(service: Arc<Service>) -> BusinessServiceServer<Self> {
        BusinessServiceServer::new(Self { service, authenticates: false })
    }

    fn open<T>(&self, request: Request<T>) -> Result<T, Status> {
        let header = request.metadata().get("authorization").map_or(&[][..], |value| value.as_bytes());
        if self.authenticates && !self.service.runtime.config().cluster_secret.authorizes(header) {
            return Err(Status::unauthenticated("cluster_secret is not the one that im-business has"));
        }
        Ok(request.into_inner())
    }
}

#[tonic::async_trait]
impl BusinessService for Grpc {
    type ExchangeStream = BoxStream<'static, Result<ExchangeResponse, Status>>;

    async fn exchange(
        &self,
        request: Request<Streaming<ExchangeRequest>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        let requests = self.open(request)?;
        if self.service.draining.is_cancelled() {
            return Err(Status::unavailable("it is stopping"));
        }
        let (sender, answers) = mpsc::unbounded_channel();
        let exchange = Exchange { service: self.service.clone(), requests, sender, answers, draining: false };
        let responses = futures_util::stream::unfold(exchange, |mut exchange| async {
            Some((Ok(exchange.next().await?), exchange))
        });
        Ok(Response::new(responses.boxed()))
    }

    async fn read_journal(
        &self,
        request: Request<ReadJournalRequest>,
    ) -> Result<Response<ReadJournalResponse>, Status> {
        let found = self.service.read(Read::Journal(self.open(request)?)).await;
        found.map(Response::new).map_err(|error| Status::unavailable(error.message))
    }

    async fn list_bans(&self, request: Request<ListBansRequest>) -> Result<Response<ListBansResponse>, Status> {
        self.open(request)?;
        let bans = self.service.read(Read::Bans).await.map_err(|error| Status::unavailable(error.message))?;
        Ok(Response::new(ListBansResponse { bans }))
    }
}

/// One gateway's stream. Calls are read only while answers are being taken, which bounds those that wait.
struct Exchange {
    service: Arc<Service>,
    requests: Streaming<ExchangeRequest>,
    sender: mpsc::UnboundedSender<Answer>,
    answers: mpsc::UnboundedReceiver<Answer>,
    draining: bool,
}

impl Exchange {
    async fn next(&mut self) -> Option<ExchangeResponse> {
        let mut answers = Vec::new();
        while answers.is_empty() {
            tokio::select! {
                answer = self.answers.recv() => answers.extend(answer),
                request = self.requests.message() => {
                    request.ok()??.calls.into_iter().for_each(|call| calls::dispatch(&self.service, call, self.sender.clone()));
                }
                () = self.service.draining.cancelled(), if !self.draining => {
                    self.draining = true;
                    break;
                }
            }
        }
        let mut bytes = 0;
        while bytes < RESPONSE_BYTES
            && let Ok(answer) = self.answers.try_recv()
        {
            bytes += answer.encoded_len();
            answers.push(answer);
        }
        Some(ExchangeResponse { answers, draining: self.draining })
    }
}

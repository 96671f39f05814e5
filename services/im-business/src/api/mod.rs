//! The HTTP API, for the app's backend and for operators. Routes and their OpenAPI are declared together.

mod cluster;
mod conversations;
mod devices;
mod extract;
mod files;
mod groups;
mod messages;
mod notices;
mod operator;
mod spec;
mod user_data;
mod users;

use std::{collections::HashSet, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, MatchedPath, Request, State},
    http::header::AUTHORIZATION,
    middleware::{self, Next},
    response::{IntoResponse as _, Response},
};
use im_chat::{Actor, Read, Write};
use im_proto::v1::{self, Error, ErrorCode, Reply, command, content::Kind, query};
use im_runtime::trace::Span;
use utoipa_axum::router::OpenApiRouter;

pub(crate) use self::extract::{ApiError, Json, Path, Query, acting_user, method_not_allowed, parse};
pub use self::spec::openapi;
use crate::Service;

/// Room for a group of 100,000 members with the longest ids.
const MAX_BODY_BYTES: usize = 16 * 1024 * 1024;

type Routes = OpenApiRouter<Arc<Service>>;
pub(crate) type App = State<Arc<Service>>;
pub(crate) type Result<T> = std::result::Result<T, ApiError>;

tokio::task_local! {
    /// Of the request being served, if it is traced.
    static TRACEPARENT: String;
}

fn routes() -> Routes {
    [
        messages::routes(),
        conversations::routes(),
        groups::routes(),
        users::routes(),
        operator::routes(),
        notices::routes(),
        user_data::routes(),
        files::routes(),
        devices::routes(),
        cluster::routes(),
    ]
    .into_iter()
    .fold(Routes::new(), Routes::merge)
}

pub(crate) fn router(service: Arc<Service>) -> Router {
    Router::from(routes())
        .route_layer(middleware::from_fn_with_state(Arc::new(spec::operations_without_query()), refuse_stray_query))
        .merge(crate::files::upload_routes(&service, true))
        .method_not_allowed_fallback(async || method_not_allowed())
        .fallback(async || ApiError(Error::new(ErrorCode::NotFound, "no such path: see /docs")))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(service.clone(), guard))
        .merge(spec::pages())
        .merge(crate::pages::console())
        .merge(crate::files::download_routes())
        .with_state(service)
}

/// A parameter that is ignored, such as `as`, would have a call do more than its caller meant.
async fn refuse_stray_query(
    State(operations): State<Arc<HashSet<String>>>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let has_query = request.uri().query().is_some_and(|query| !query.is_empty());
    if has_query && operations.contains(&format!("{} {}", request.method(), path.as_str())) {
        return ApiError::invalid("this call takes no query parameters").into_response();
    }
    next.run(request).await
}

/// Checks the key, traces and counts.
async fn guard(State(service): App, request: Request, next: Next) -> Response {
    let config = service.runtime.owned_config();
    let offered = request.headers().get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    let response = if config.api_key.authorizes(offered) || config.second_api_key.authorizes(offered) {
        let parent = request.headers().get("traceparent").and_then(|value| value.to_str().ok());
        let span = Span::enter("business.api", parent.unwrap_or_default());
        TRACEPARENT.scope(span.traceparent(), next.run(request)).await
    } else {
        ApiError(Error::new(ErrorCode::Unauthenticated, "send the API key as `Authorization: Bearer KEY`"))
            .into_response()
    };
    service.metrics.api_requests.with(response.status().as_str()).inc();
    response
}

/// Where an event goes, and under which `client_msg_id`. Without one, a repeat is a new event.
#[derive(Default)]
struct Address {
    conversation: String,
    to: String,
    client_msg_id: Option<String>,
}

impl Address {
    fn conversation(conversation: String) -> Self {
        Self { conversation, ..Self::default() }
    }
}

fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// The API's way into the rules: the same requests that clients make.
impl Service {
    fn command(&self, actor: Actor, kind: command::Kind) -> impl Future<Output = Result<Reply>> + use<> {
        let write = Write::command(actor, v1::Command { kind: Some(kind) }, &self.runtime.config().chat);
        let queued = write.map(|mut write| {
            write.traceparent = TRACEPARENT.try_with(String::clone).unwrap_or_default();
            self.write(write)
        });
        async { Ok(queued?.await?.reply) }
    }

    fn append(&self, actor: Actor, address: Address, content: Kind) -> impl Future<Output = Result<v1::Ack>> + use<> {
        let Address { conversation, to, client_msg_id } = address;
        let client_msg_id = client_msg_id.unwrap_or_else(random_id);
        let send = v1::Send { conversation, to, client_msg_id, previous: String::new(), content: Some(content.into()) };
        let reply = self.command(actor, command::Kind::Send(send));
        async { Ok(reply.await?.try_into()?) }
    }

    async fn query<T: TryFrom<Reply, Error = Error>>(&self, actor: Actor, kind: query::Kind) -> Result<T> {
        Ok(self.read::<Reply>(Read::Query(actor, v1::Query { kind: Some(kind) })).await?.try_into()?)
    }
}

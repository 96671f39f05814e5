//! Listening, and serving HTTP.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context as _;
use axum::{
    Router,
    body::HttpBody as _,
    extract::Request,
    http::{HeaderValue, header::CONNECTION},
    middleware::Next,
    response::Response,
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use socket2::{Domain, Socket, Type};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};

/// More clients than this wait in the backlog.
const HTTP_CONNECTIONS: usize = 2_048;

/// `key` is the address's name in the configuration.
pub fn listen(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    listen_with(key, address, 1024, |_| Ok(()))
}

/// Accepted sockets inherit the options that `tune` sets.
pub fn listen_with(
    key: &str,
    address: SocketAddr,
    backlog: u16,
    tune: impl FnOnce(&Socket) -> std::io::Result<()>,
) -> anyhow::Result<TcpListener> {
    let open = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        tune(&socket)?;
        socket.bind(&address.into())?;
        socket.listen(backlog.into())?;
        TcpListener::from_std(socket.into())
    };
    open().with_context(|| format!("cannot listen on {address} ({key})"))
}

/// Waits out errors, such as having no file descriptor left, without spinning.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut warned = false;
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut warned, true) {
                    tracing::warn!(%error, "cannot accept connections");
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Serves until `stop`, and then until the requests in progress are answered.
pub async fn serve_http(listener: TcpListener, router: Router, stop: impl Future<Output = ()>) {
    let (connections, places) = (GracefulShutdown::new(), Arc::new(Semaphore::new(HTTP_CONNECTIONS)));
    let router = router.layer(axum::middleware::from_fn(close_after_refusal));
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(30));
    let serve = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (socket, _) = accept(&listener).await;
            // Frees the place of a client that has stopped reading its download.
            #[cfg(target_os = "linux")]
            let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(Duration::from_secs(60)));
            let connection = builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router.clone()));
            let connection = connections.watch(connection);
            tokio::spawn(async move { (connection.await, place) });
        }
    };
    tokio::select! { () = serve => {}, () = stop => {} }
    drop(listener);
    connections.shutdown().await;
}

/// A refusal can leave the request's body unread, which ends the connection. Told so, a client does
/// not send its next request there.
async fn close_after_refusal(request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let mut response = next.run(request).await;
    if has_body && !response.status().is_success() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

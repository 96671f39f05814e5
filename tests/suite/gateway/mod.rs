//! That the gateway's logic, which `im-core` tests on a moved clock, is wired to real sockets.

mod devices;
mod heartbeat;
mod limits;
mod operation;
mod pressure;
mod protocol;
mod proxies;
mod tokens;
mod transport;

use im_proto::v1::CloseReason;
use im_tests::{Socket, token};

/// Logs in from 127.0.0.`host`. A refusal must say when to retry.
async fn enter(host: u8, port: u16, headers: &[(&'static str, &str)]) -> Result<Socket, CloseReason> {
    log_in(Socket::dial_from(host, port, headers).await).await
}

async fn log_in(mut socket: Socket) -> Result<Socket, CloseReason> {
    match socket.log_in(&token(&im_tests::random_name()), "").await {
        Ok(_) => Ok(socket),
        Err(close) => {
            assert!(close.retry_after_ms > 0 && !close.message.is_empty(), "{close:?}");
            Err(close.reason())
        }
    }
}

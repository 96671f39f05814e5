//! The HTTP request that opens a WebSocket.

use bytes::Buf as _;
use tungstenite::{
    handshake::{
        machine::TryParse as _,
        server::{Request, create_response, write_response},
    },
    http::HeaderMap,
};

use crate::{stages::NotAClient, transport::Wire};

/// Browsers send their cookies along.
const MAX_BYTES: usize = 32 * 1024;

/// Reads the request, queues the answer, and returns the request's headers.
pub async fn upgrade(wire: &mut Wire) -> Result<HeaderMap, NotAClient> {
    let (size, request) = loop {
        let seen = wire.input.len();
        wire.exchange().await.map_err(|_| NotAClient { is_probe: wire.input.is_empty() })?;
        if wire.input.len() > MAX_BYTES {
            return Err(answer(wire, "431 Request Header Fields Too Large", "the request is too large"));
        }
        // Parsing only at the end of a line keeps a trickled request from costing its square.
        if !wire.input[seen..].contains(&b'\n') {
            continue;
        }
        if [&b"GET /healthz "[..], b"HEAD /healthz "].iter().any(|probe| wire.input.starts_with(probe)) {
            answer(wire, "200 OK", "");
            return Err(NotAClient { is_probe: true });
        }
        match Request::try_parse(&wire.input) {
            Ok(Some(parsed)) => break parsed,
            Ok(None) => {}
            Err(_) => return Err(answer(wire, "400 Bad Request", "this port takes WebSocket connections at /ws")),
        }
    };
    wire.input.advance(size);
    if request.uri().path() != "/ws" {
        return Err(answer(wire, "404 Not Found", "the WebSocket is at /ws"));
    }
    match create_response(&request).and_then(|response| write_response(&mut wire.output, &response)) {
        Ok(()) => Ok(request.into_parts().0.headers),
        Err(error) => Err(answer(wire, "426 Upgrade Required", &error.to_string())),
    }
}

fn answer(wire: &mut Wire, status: &str, body: &str) -> NotAClient {
    let headers = format!("content-type: text/plain\r\ncontent-length: {}\r\nconnection: close", body.len());
    wire.output = format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").into_bytes();
    NotAClient { is_probe: false }
}

//! An echo on the gateway's own handshake, socket handling and frame decoder, for the Autobahn suite
//! (`tests/autobahn`). It listens on the address given as its argument.

use im_connect::{
    transport::{Stream, Wire},
    websocket::upgrade,
};
use im_core::codec::websocket::{Control, Data, Decoder, Message, OpCode, encode};
use tokio::net::TcpListener;

/// The suite's largest case.
const MAX_BYTES: usize = 16 * 1024 * 1024;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:9001".into())).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        tokio::spawn(async move {
            let mut wire = Wire::new(Stream::Plain(socket));
            if upgrade(&mut wire).await.is_ok()
                && let Some(code) = echo(&mut wire).await
            {
                encode(OpCode::Control(Control::Close), &code.to_be_bytes(), &mut wire.output);
            }
            wire.finish().await;
        });
    }
}

/// Returns the code to close with.
async fn echo(wire: &mut Wire) -> Option<u16> {
    let mut decoder = Decoder::default();
    loop {
        match decoder.decode(&mut wire.input, MAX_BYTES) {
            Ok(None) => wire.exchange().await.ok()?,
            Ok(Some(Message::Text(text))) => encode(OpCode::Data(Data::Text), text.as_bytes(), &mut wire.output),
            Ok(Some(Message::Binary(bytes))) => encode(OpCode::Data(Data::Binary), &bytes, &mut wire.output),
            Ok(Some(Message::Ping(bytes))) => encode(OpCode::Control(Control::Pong), &bytes, &mut wire.output),
            Ok(Some(Message::Close(frame))) => return Some(frame.map_or(1000, |frame| frame.code.into())),
            Ok(Some(_)) => {}
            Err(violation) => return Some(violation.code()),
        }
    }
}

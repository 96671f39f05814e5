//! Bad input costs its own connection or request, with a reason, and nothing else.

use im_proto::v1::{
    self,
    CloseReason::{ProtocolError, TokenInvalid, TooLarge, UnsupportedVersion},
    ErrorCode, client_frame,
};
use im_tests::{
    Deployment, Socket,
    socket::{Message, direct, frame, login, tcp_from},
    token,
};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

on_both_setups!(a_violation_closes_with_its_code);
async fn a_violation_closes_with_its_code(deployment: Deployment) {
    let gateway = &deployment.gateways[0];
    let mut bystander = gateway.socket("bob", "").await;
    let future = client_frame::Body::Login(v1::Login { protocol_version: 99, ..v1::Login::default() });
    for (logged_in, message, reason, code) in [
        (true, Message::text("hello"), ProtocolError, 1003),
        (true, Message::binary(vec![0xff; 10]), ProtocolError, 1007),
        (true, Message::binary(vec![0; 40 * 1024 + 1]), TooLarge, 1009),
        (true, frame(1, login(&token("eve"), "")), ProtocolError, 1002),
        (false, frame(1, direct("bob", "1", "hi")), ProtocolError, 1002),
        (false, frame(1, login("not a token", "")), TokenInvalid, 4100),
        (false, frame(1, future), UnsupportedVersion, 4202),
    ] {
        let mut socket = if logged_in { gateway.socket("eve", "").await } else { Socket::dial(gateway.ws).await };
        socket.write_raw(message).await;
        assert_eq!(socket.close_reason().await.reason(), reason);
        std::assert_matches!(socket.read_raw().await, Some(Message::Close(Some(close))) if u16::from(close.code) == code);
    }
    for (request, status) in
        [(&b"\x16\x03\x01 garbage\n"[..], "400"), (b"GET / HTTP/1.1\r\n\r\n", "404"), (&[b'a'; 40_000], "431")]
    {
        let (mut stream, mut answer) = (tcp_from(1, gateway.ws).await, String::new());
        stream.write_all(request).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }

    bystander.write_raw(Message::binary(Vec::new())).await;
    assert_eq!(bystander.reply().await.unwrap_err().code(), ErrorCode::Invalid);
    assert_eq!(bystander.send("alice", "1", &"x".repeat(32 * 1024 + 1)).await.unwrap_err().code(), ErrorCode::TooLarge);
    assert_eq!(bystander.send("alice", "1", "hi").await.unwrap().seq, 1);
}

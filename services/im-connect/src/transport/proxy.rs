//! The PROXY protocol, versions 1 and 2.

use std::{io, net::IpAddr};

use ppp::{v1, v2};
use tokio::{io::AsyncReadExt as _, net::TcpStream};

const V1_MAX_BYTES: usize = 107;
const V2_FIXED_BYTES: usize = 16;
const V2_MAX_BYTES: usize = 4096;

/// Reads the header and not a byte more, since TLS may follow. `None` is the proxy speaking for itself.
pub(crate) async fn read_proxy_header(socket: &mut TcpStream) -> io::Result<Option<IpAddr>> {
    let invalid = || io::Error::other("a trusted proxy sent no valid PROXY header");
    let mut header = vec![0; 8];
    socket.read_exact(&mut header).await?;
    if header.starts_with(b"PROXY ") {
        while !header.ends_with(b"\n") && header.len() < V1_MAX_BYTES {
            let mut ahead = [0; V1_MAX_BYTES];
            let peeked = socket.peek(&mut ahead).await?;
            let line = ahead[..peeked].iter().position(|byte| *byte == b'\n').map_or(peeked, |end| end + 1);
            read_more(socket, &mut header, line.max(1)).await?;
        }
        return match v1::Header::try_from(&header[..]).map_err(|_| invalid())?.addresses {
            v1::Addresses::Tcp4(addresses) => Ok(Some(addresses.source_address.into())),
            v1::Addresses::Tcp6(addresses) => Ok(Some(addresses.source_address.into())),
            v1::Addresses::Unknown => Ok(None),
        };
    }
    read_more(socket, &mut header, V2_FIXED_BYTES - 8).await?;
    let rest = usize::from(u16::from_be_bytes([header[14], header[15]]));
    if !header.starts_with(v2::PROTOCOL_PREFIX) || rest > V2_MAX_BYTES {
        return Err(invalid());
    }
    read_more(socket, &mut header, rest).await?;
    let header = v2::Header::try_from(&header[..]).map_err(|_| invalid())?;
    Ok(match header.addresses {
        _ if header.command == v2::Command::Local => None,
        v2::Addresses::IPv4(addresses) => Some(addresses.source_address.into()),
        v2::Addresses::IPv6(addresses) => Some(addresses.source_address.into()),
        _ => None,
    })
}

async fn read_more(socket: &mut TcpStream, header: &mut Vec<u8>, bytes: usize) -> io::Result<()> {
    let start = header.len();
    header.resize(start + bytes, 0);
    socket.read_exact(&mut header[start..]).await.map(drop)
}

//! Sockets: listening, the PROXY header, TLS, and buffers that exist only while they hold something.

mod proxy;
mod tls;
mod wire;

use std::sync::Arc;

use im_runtime::{Config, net};
use socket2::{Socket, TcpKeepalive};
use tokio::net::TcpListener;

pub use self::wire::{Stream, Wire};
pub(crate) use self::{proxy::read_proxy_header, tls::Tls};

/// Bound first of all, so that a port in use stops the start at once.
pub struct Listeners {
    pub(crate) websocket: TcpListener,
    pub(crate) devices: TcpListener,
    pub(crate) tls: Option<Arc<Tls>>,
}

impl Listeners {
    pub fn bind(config: &Config) -> anyhow::Result<Self> {
        let settings = &config.connect;
        let tune = |socket: &Socket| {
            socket.set_tcp_nodelay(settings.no_delay)?;
            if !settings.keep_alive.is_zero() {
                socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(settings.keep_alive))?;
            }
            if settings.send_buffer_bytes > 0 {
                socket.set_send_buffer_size(settings.send_buffer_bytes)?;
            }
            if settings.receive_buffer_bytes > 0 {
                socket.set_recv_buffer_size(settings.receive_buffer_bytes)?;
            }
            Ok(())
        };
        let files = settings.tls_cert_file.clone().zip(settings.tls_key_file.clone());
        Ok(Self {
            websocket: net::listen_with("connect.listen", settings.listen, settings.backlog, tune)?,
            devices: net::listen_with("connect.tcp_listen", settings.tcp_listen, settings.backlog, tune)?,
            tls: files.map(|(certificate, key)| Tls::start(certificate, key)).transpose()?,
        })
    }
}

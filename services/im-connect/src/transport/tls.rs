//! TLS 1.2 and 1.3, with a certificate that follows its files.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context as _;
use arc_swap::ArcSwap;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject as _},
};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::Stream;

pub(crate) struct Tls(ArcSwap<ServerConfig>);

impl Tls {
    pub fn start(certificate: PathBuf, key: PathBuf) -> anyhow::Result<Arc<Self>> {
        let read = move || {
            let certificate = std::fs::read(&certificate).context("connect.tls_cert_file")?;
            anyhow::Ok((certificate, std::fs::read(&key).context("connect.tls_key_file")?))
        };
        let mut seen = read()?;
        let tls = Arc::new(Self(ArcSwap::from_pointee(configure(&seen)?)));
        let reloading = tls.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let Some(files) = read().ok().filter(|files| *files != seen) else { continue };
                seen = files;
                // Between the writes of the two files the key does not match. The second write gets here again.
                match configure(&seen) {
                    Ok(config) => {
                        reloading.0.store(config.into());
                        tracing::info!("reloaded the TLS certificate");
                    }
                    Err(error) => tracing::warn!("keeping the old TLS certificate: {error:#}"),
                }
            }
        });
        Ok(tls)
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        Ok(Stream::Tls(Box::new(TlsAcceptor::from(self.0.load_full()).accept(socket).await?)))
    }
}

fn configure((certificate, key): &(Vec<u8>, Vec<u8>)) -> anyhow::Result<ServerConfig> {
    let chain =
        CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>().context("connect.tls_cert_file")?;
    let key = PrivateKeyDer::from_pem_slice(key).context("connect.tls_key_file")?;
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    builder.with_single_cert(chain, key).context("connect.tls_cert_file and connect.tls_key_file")
}

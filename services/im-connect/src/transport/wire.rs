//! A socket with its two buffers, which are given back whenever they are empty.

use std::{
    future::poll_fn,
    io,
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::BytesMut;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt as _, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::server::TlsStream;

const READ_BYTES: usize = 16 * 1024;
/// How long a closing connection has to take its last frame.
const LINGER: Duration = Duration::from_secs(1);

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

impl Stream {
    fn duplex(&mut self) -> Pin<&mut dyn Duplex> {
        Pin::new(match self {
            Self::Plain(socket) => socket as &mut dyn Duplex,
            Self::Tls(tls) => tls,
        })
    }
}

pub struct Wire {
    stream: Stream,
    pub input: BytesMut,
    pub output: Vec<u8>,
    /// TLS may hold back bytes that it has accepted.
    unflushed: bool,
}

impl Wire {
    pub fn new(stream: Stream) -> Self {
        Self { stream, input: BytesMut::new(), output: Vec::new(), unflushed: false }
    }

    /// Appends to `input`. The end of the stream is an error.
    pub fn poll_fill(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        if self.input.is_empty() {
            self.input = BytesMut::new();
        }
        let mut space = [MaybeUninit::uninit(); READ_BYTES];
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(self.stream.duplex().poll_read(context, &mut buffer))?;
        self.input.extend_from_slice(buffer.filled());
        Poll::Ready(if buffer.filled().is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
    }

    /// Ready once all of `output` is written.
    pub fn poll_flush(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.output.is_empty() {
            match ready!(self.stream.duplex().poll_write(context, &self.output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                all if all == self.output.len() => self.output = Vec::new(),
                some => drop(self.output.drain(..some)),
            }
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(self.stream.duplex().poll_flush(context))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Writes what waits, and then reads more.
    pub async fn exchange(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_flush(context)).await?;
        poll_fn(|context| self.poll_fill(context)).await
    }

    /// Gives up on a login if its client hangs up meanwhile. Finished late, it would replace the
    /// connection that the same device has made since.
    pub async fn while_open<T>(&mut self, login: impl Future<Output = T>) -> io::Result<T> {
        let hang_up = async {
            while self.input.len() < READ_BYTES {
                poll_fn(|context| self.poll_fill(context)).await?;
            }
            std::future::pending().await
        };
        tokio::select! { biased; error = hang_up => error, outcome = login => Ok(outcome) }
    }

    /// Asks the kernel, not the runtime, which may not have heard yet after this process was held up.
    pub fn has_unread(&self) -> bool {
        let socket = match &self.stream {
            Stream::Plain(socket) => socket,
            Stream::Tls(tls) => tls.get_ref().0,
        };
        matches!(SockRef::from(socket).peek(&mut [MaybeUninit::uninit()]), Ok(1))
    }

    /// Writes what waits and closes. Reading to the end keeps the kernel from answering unread bytes
    /// with a reset, which could destroy the last frame before the client has seen it.
    pub async fn finish(mut self) {
        let finish = async {
            poll_fn(|context| self.poll_flush(context)).await?;
            self.stream.duplex().shutdown().await?;
            loop {
                self.input.clear();
                self.exchange().await?;
            }
        };
        let _: Result<io::Result<()>, _> = tokio::time::timeout(LINGER, finish).await;
    }
}

//! A logged-in connection.
//!
//! It is one hand-written future with one timer, because there are so many: all that an idle one
//! holds is this struct, its link and its socket.

use std::{
    io,
    net::IpAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use im_core::{
    heartbeat::{self, Heartbeat, Pulse},
    link::Link,
};
use im_proto::{
    now_ms,
    v1::{Close, CloseReason, Error, ErrorCode},
};
use im_runtime::Config;
use tokio::time::Sleep;

use crate::{
    gateway::{Enrolment, Gateway},
    stages::{Greeting, NotAClient, Seat, Visit},
    transport::Wire,
};

/// What one write takes from the outbox.
const WRITE_BYTES: usize = 64 * 1024;
/// What may wait while further requests are read.
const GATHER_BYTES: usize = 4 * 1024;
/// Reading stops while this much is awaiting an answer. A query weighs more, for its larger reply.
const MAX_IN_FLIGHT: u32 = 256;
pub(crate) const QUERY_WEIGHT: u32 = 64;

/// What differs between the protocols that the gateway speaks: framing and login.
pub(crate) trait Dialect: Sized + Send + Unpin + 'static {
    type Request: Send;
    type Credentials: Send;
    /// Whether a proxy can name the client in the handshake.
    const FORWARDS_ADDRESS: bool;

    fn expects_proxy_header(config: &Config) -> bool;

    fn handshake(
        wire: &mut Wire,
        config: &Config,
    ) -> impl Future<Output = Result<(Self, Greeting<Self::Credentials>), NotAClient>> + Send;

    /// Queues the answer to a login that works.
    fn log_in(
        &mut self,
        credentials: Option<Self::Credentials>,
        visit: &mut Visit,
        wire: &mut Wire,
    ) -> impl Future<Output = Result<Enrolment, Ending>> + Send;

    fn heartbeat(config: &Config) -> &heartbeat::Settings;

    /// `None` means that more bytes are needed.
    fn decode(
        &mut self,
        input: &mut BytesMut,
        config: &Config,
        logged_in: bool,
    ) -> Result<Option<Self::Request>, Ending>;

    /// Whether `decode` has charged the request to a budget other than its user's.
    fn has_own_budget(_: &Self::Request) -> bool {
        false
    }

    fn dispatch(&mut self, request: Self::Request, peer: Peer) -> Result<(), Ending>;

    /// Appends an encoded `ServerFrame` from the outbox.
    fn encode(&mut self, frame: Bytes, output: &mut Vec<u8>);

    fn ping(&mut self, output: &mut Vec<u8>);

    fn farewell(&mut self, ending: &Ending, output: &mut Vec<u8>);
}

/// The connection that a request came on.
pub(crate) struct Peer<'a> {
    pub gateway: &'a Arc<Gateway>,
    pub link: &'a Arc<Link>,
    /// For heartbeat replies. `None` while the reader is behind, when those are dropped.
    pub output: Option<&'a mut Vec<u8>>,
    /// Set while the user is throttled.
    pub refusal: Option<Error>,
}

#[derive(Debug)]
pub(crate) enum Ending {
    Lost,
    /// With the WebSocket close code to repeat.
    ByClient(u16),
    /// With the WebSocket close code to send.
    ByServer(Close, u16),
}

impl Ending {
    pub fn name(&self) -> String {
        match self {
            Self::Lost => "lost".into(),
            Self::ByClient(_) => "by_client".into(),
            Self::ByServer(close, _) => close.reason().name(),
        }
    }

    pub fn log(&self, address: IpAddr, link: Option<&Link>) {
        let (user, reason) = (link.map(|link| &*link.user), self.name());
        match self {
            Self::ByServer(close, _) if close.reason() != CloseReason::ShuttingDown => {
                tracing::info!(%address, user, reason, detail = close.message, "closed a connection");
            }
            _ => tracing::debug!(%address, user, reason, "a connection ended"),
        }
    }
}

impl From<Close> for Ending {
    fn from(close: Close) -> Self {
        let code = 4000 + close.reason as u16;
        Self::ByServer(close, code)
    }
}

impl From<io::Error> for Ending {
    fn from(_: io::Error) -> Self {
        Self::Lost
    }
}

pub(crate) struct Session<D> {
    /// Taken when the connection ends.
    open: Option<Open<D>>,
    timer: Pin<Box<Sleep>>,
}

struct Open<D> {
    dialect: D,
    wire: Wire,
    enrolment: Enrolment,
    seat: Seat,
    heartbeat: Heartbeat,
    /// Set while the connection is over a rate.
    paused_until: Option<Instant>,
    /// The timer needs setting.
    recheck: bool,
}

impl<D: Dialect> Session<D> {
    pub fn new(dialect: D, wire: Wire, enrolment: Enrolment, seat: Seat) -> Self {
        let heartbeat = Heartbeat::new(Instant::now());
        let open = Open { dialect, wire, enrolment, seat, heartbeat, paused_until: None, recheck: true };
        Self { open: Some(open), timer: Box::pin(tokio::time::sleep(Duration::MAX)) }
    }
}

impl<D: Dialect> Future for Session<D> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let Self { open, timer } = self.get_mut();
        let Some(Err(ending)) = open.as_mut().map(|open| open.advance(timer.as_mut(), context)) else {
            return Poll::Pending;
        };
        if let Some(open) = open.take() {
            open.end(&ending);
        }
        Poll::Ready(())
    }
}

impl<D: Dialect> Open<D> {
    /// Does all that can be done without waiting.
    fn advance(&mut self, mut timer: Pin<&mut Sleep>, context: &mut Context) -> Result<(), Ending> {
        let config = self.enrolment.gateway.runtime.config();
        loop {
            let (may_read, mut progress) = (self.collect(&config, context)?, false);
            let read = if may_read && self.paused_until.is_none() { self.read(&config, context) } else { Ok(false) };
            // Requests that came together get their refusals in one write, which is most of what a refusal costs.
            if !matches!(read, Ok(true)) || self.wire.output.len() >= GATHER_BYTES {
                let unwritten = self.wire.output.len();
                let flushed = self.wire.poll_flush(context);
                progress = self.wire.output.len() < unwritten;
                if read.is_ok() {
                    let _ = flushed?;
                }
            }
            progress |= read?;
            if std::mem::take(&mut self.recheck) || timer.as_mut().poll(context).is_ready() {
                timer.as_mut().reset(self.check_clocks(&config)?.into());
                progress = true;
            }
            if !progress {
                return Ok(());
            }
        }
    }

    /// Takes what others have left on the link. Returns whether there is room for more requests.
    fn collect(&mut self, config: &Config, context: &Context) -> Result<bool, Ending> {
        let mut state = self.enrolment.link.state.lock();
        state.outbox.set_unwritten(self.wire.output.len(), &config.limits);
        while self.wire.output.len() < WRITE_BYTES
            && let Some(frame) = state.outbox.pop()
        {
            self.dialect.encode(frame, &mut self.wire.output);
        }
        state.outbox.set_unwritten(self.wire.output.len(), &config.limits);
        // A drain lets the answers go out first. The drain's own deadline bounds that.
        let flushing = |close: &Close| {
            close.reason() == CloseReason::ShuttingDown && state.outbox.waiting() > self.wire.output.len()
        };
        if let Some(close) =
            state.close.as_deref().filter(|close| !flushing(close) || state.outbox.slow_since().is_some())
        {
            return Err(close.clone().into());
        }
        if std::mem::take(&mut state.probed) {
            self.heartbeat.probe(Instant::now());
        }
        self.recheck |= std::mem::take(&mut state.recheck);
        state.waker.get_or_insert_with(|| context.waker().clone());
        Ok(!state.draining
            && state.in_flight < MAX_IN_FLIGHT
            && state.outbox.waiting() <= 2 * config.limits.slow_above_bytes)
    }

    /// Dispatches one request, or else reads. Returns whether it did either.
    fn read(&mut self, config: &Config, context: &mut Context) -> Result<bool, Ending> {
        let before = self.wire.input.len();
        let request = if before == 0 { None } else { self.dialect.decode(&mut self.wire.input, config, true)? };
        let bytes = before - self.wire.input.len();
        if bytes == 0 && self.wire.poll_fill(context)?.is_pending() {
            return Ok(false);
        }
        let now = Instant::now();
        self.heartbeat.heard(now);
        let refusal = if bytes == 0 || request.as_ref().is_some_and(D::has_own_budget) {
            None
        } else {
            self.spend(u32::from(request.is_some()), bytes as u64, config, now)
        };
        if let Some(request) = request {
            let output = (self.wire.output.len() < config.limits.well_below_bytes).then_some(&mut self.wire.output);
            let Enrolment { gateway, link, .. } = &self.enrolment;
            self.dialect.dispatch(request, Peer { gateway, link, output, refusal })?;
        }
        Ok(true)
    }

    /// Flow control. Pauses a connection that is over a rate, and returns the refusal for a throttled user.
    fn spend(&mut self, requests: u32, bytes: u64, config: &Config, now: Instant) -> Option<Error> {
        if self.seat.ticket.is_exempt() {
            return None;
        }
        let Enrolment { gateway, link, .. } = &self.enrolment;
        let mut pace = gateway.budgets.lock().spend(&link.user, requests, bytes, &config.limits, now);
        if self.seat.ticket.counts_against_address() {
            let pause =
                self.seat.with_gate(|gate, ticket, settings, now| gate.spend(ticket, requests, bytes, settings, now));
            pace.pause = pace.pause.max(pause);
        }
        if !pace.pause.is_zero() {
            gateway.metrics.slowed.inc();
            (self.paused_until, self.recheck) = (Some(now + pace.pause), true);
        }
        pace.refuse_for.map(|wait| Error::new(ErrorCode::RateLimited, "too many requests").retry_after(wait))
    }

    /// Acts on whatever is due, and returns when to look again.
    fn check_clocks(&mut self, config: &Config) -> Result<Instant, Ending> {
        let now = Instant::now();
        let state = self.enrolment.link.state.lock();
        let (token_left, slow_since) = (state.expires_at.saturating_sub(now_ms()), state.outbox.slow_since());
        drop(state);
        if token_left <= 0 {
            return Err(Close::new(CloseReason::TokenExpired, "the token has expired").into());
        }
        let slow_until = slow_since.map(|since| since + config.limits.slow_timeout);
        if slow_until.is_some_and(|until| now >= until) {
            return Err(Close::new(CloseReason::SlowReader, "the client reads too slowly").into());
        }
        self.paused_until = self.paused_until.filter(|until| now < *until);
        let next_pulse = loop {
            match self.heartbeat.check(now, D::heartbeat(config)) {
                Pulse::Wait(until) => break until,
                Pulse::Ping if slow_since.is_none() => self.dialect.ping(&mut self.wire.output),
                Pulse::Ping => {}
                Pulse::Dead if self.wire.has_unread() => self.heartbeat.heard(now),
                Pulse::Dead => {
                    return Err(Close::new(CloseReason::HeartbeatTimeout, "the client has gone silent").into());
                }
            }
        };
        let expiry = now.checked_add(Duration::from_millis(token_left.unsigned_abs()));
        Ok([expiry, slow_until, self.paused_until].into_iter().flatten().fold(next_pulse, Instant::min))
    }

    fn end(self, ending: &Ending) {
        let Self { mut dialect, mut wire, enrolment, seat, .. } = self;
        enrolment.gateway.metrics.closes.with(ending.name()).inc();
        ending.log(enrolment.link.address, Some(&enrolment.link));
        if !matches!(ending, Ending::Lost) {
            dialect.farewell(ending, &mut wire.output);
            tokio::spawn(async move { (wire.finish().await, seat) });
        }
    }
}

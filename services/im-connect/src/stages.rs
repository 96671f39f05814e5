//! A socket's way from being accepted to being logged in. [`open`] lists the stages in their order.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use im_core::{
    address::{client_address, within},
    limits::{Gate, Settings, Ticket},
    link::{Link, State},
};
use im_proto::{
    UserId,
    internal::{Admission, Admit, answer::Outcome, call},
    now_ms,
    v1::{Close, CloseReason},
};
use im_runtime::net;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::OwnedSemaphorePermit,
};

use crate::{
    drain::shutting_down,
    gateway::{Enrolment, Gateway},
    session::{Dialect, Ending, Session},
    transport::{Stream, Wire, read_proxy_header},
};

/// How long a refused socket has to finish its handshake and hear why.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

pub(crate) async fn accept<D: Dialect>(gateway: Arc<Gateway>, listener: TcpListener) {
    let accept = async {
        loop {
            let (socket, peer) = net::accept(&listener).await;
            if let Some(visit) = Visit::new(gateway.clone(), peer.ip().to_canonical()) {
                tokio::spawn(open::<D>(visit, socket));
            }
        }
    };
    tokio::select! { () = accept => {}, () = gateway.runtime.stopping() => {} }
}

/// A socket counts from the moment its address is known, so that one which trickles its handshake
/// cannot dodge the limits. It hears the verdict once it speaks a protocol in which to tell it.
async fn open<D: Dialect>(mut visit: Visit, mut socket: TcpStream) -> Option<()> {
    let (gateway, config) = (visit.gateway.clone(), visit.gateway.runtime.owned_config());
    let trusted = &config.connect.trusted_proxies;

    // PROXY header.
    if D::expects_proxy_header(&config) && within(trusted, visit.address) {
        let source = visit.in_time(read_proxy_header(&mut socket)).await?.ok()?;
        visit.address = source.unwrap_or(visit.address).to_canonical();
    }
    let behind_proxy = within(trusted, visit.address) && D::FORWARDS_ADDRESS;
    if !behind_proxy {
        visit.arrive()?;
    }
    if visit.in_time(socket.peek(&mut [0])).await.is_some_and(|first| !matches!(first, Ok(1))) {
        return visit.was_a_probe();
    }

    // TLS.
    let mut wire = Wire::new(match &gateway.tls {
        Some(tls) => visit.in_time(tls.accept(socket)).await?.ok()?,
        None => Stream::Plain(socket),
    });

    // Protocol. The idle clock has been running throughout, as the visit's deadline.
    let (mut dialect, greeting) = match visit.in_time(D::handshake(&mut wire, &config)).await? {
        Ok(handshake) => handshake,
        Err(NotAClient { is_probe }) => {
            if is_probe {
                visit.was_a_probe();
            }
            wire.finish().await;
            return None;
        }
    };
    if behind_proxy {
        visit.address = client_address(visit.address, greeting.forwarded_for.iter().map(String::as_str), trusted);
        visit.arrive()?;
    }

    // Connection limits. Flow control and metrics follow in `Visit::request`, and then authentication.
    let deadline = visit.deadline;
    let login = tokio::select! {
        biased;
        login = async {
            visit.seat.as_ref().map_err(Close::clone)?;
            dialect.log_in(greeting.credentials, &mut visit, &mut wire).await
        } => login,
        () = tokio::time::sleep_until(deadline.into()) => Err(Close::new(CloseReason::LoginTimeout, "no login in time").into()),
        () = gateway.runtime.stopping() => Err(shutting_down().retry_after(Duration::from_millis(100)).into()),
    };

    // Dispatch, in a task of its own that carries nothing from the stages above.
    match (login, visit.seat) {
        (Ok(enrolment), Ok(mut seat)) => {
            seat.with_gate(Gate::logged_in);
            tracing::debug!(user = ?enrolment.link.user, device = ?enrolment.link.device, address = %visit.address, "logged in");
            tokio::spawn(Session::new(dialect, wire, enrolment, seat));
        }
        (login, _seat) => {
            let ending = login.err()?;
            gateway.metrics.refusals.with(ending.name()).inc();
            ending.log(visit.address, None);
            dialect.farewell(&ending, &mut wire.output);
            wire.finish().await;
        }
    }
    Some(())
}

/// What a protocol's handshake learned.
pub(crate) struct Greeting<C> {
    pub forwarded_for: Vec<String>,
    pub credentials: Option<C>,
}

/// The handshake has ended the visit, and has queued any answer.
pub struct NotAClient {
    pub is_probe: bool,
}

/// A socket that has not logged in.
pub(crate) struct Visit {
    pub gateway: Arc<Gateway>,
    pub address: IpAddr,
    deadline: Instant,
    seat: Result<Seat, Close>,
    _refusing: Option<OwnedSemaphorePermit>,
}

/// Whom a connection has shown itself to be for.
pub(crate) struct Principal {
    pub user: UserId,
    pub device: String,
    pub issued_at: i64,
    pub expires_at: i64,
    pub accepts_deflate: bool,
}

impl Visit {
    fn new(gateway: Arc<Gateway>, address: IpAddr) -> Option<Self> {
        let (config, now) = (gateway.runtime.config(), Instant::now());
        let entered = gateway.gate.lock().enter(&config.limits, now);
        let deadline = now + config.limits.login_timeout;
        let mut visit =
            Self { gateway: gateway.clone(), address, deadline, seat: Err(Close::default()), _refusing: None };
        match entered {
            Ok(ticket) => {
                gateway.metrics.connections.inc();
                visit.seat = Ok(Seat { gateway, ticket });
            }
            Err(close) => visit.refuse(close)?,
        }
        Some(visit)
    }

    /// Counts the socket against its address. `None` if it is refused, and there is no room to say so.
    fn arrive(&mut self) -> Option<()> {
        let (address, Ok(seat)) = (self.address, &mut self.seat) else { return Some(()) };
        let verdict = seat.with_gate(|gate, ticket, settings, now| {
            gate.check_ban(address, now_ms()).and_then(|()| gate.arrive(ticket, address, settings, now))
        });
        verdict.map_or_else(|close| self.refuse(close), Some)
    }

    fn refuse(&mut self, close: Close) -> Option<()> {
        self._refusing = self.gateway.refusing.clone().try_acquire_owned().ok();
        if self._refusing.is_none() {
            self.gateway.metrics.refusals.with(close.reason().name()).inc();
            return None;
        }
        (self.seat, self.deadline) = (Err(close), self.deadline.min(Instant::now() + REFUSAL_TIME));
        Some(())
    }

    fn was_a_probe(&mut self) -> Option<()> {
        self.seat.as_mut().ok()?.with_gate(Gate::forgive);
        None
    }

    async fn in_time<T>(&self, stage: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            outcome = tokio::time::timeout_at(self.deadline.into(), stage) => outcome.ok(),
            () = self.gateway.runtime.stopping() => None,
        }
    }

    /// The next request before the login, within the address's rates.
    pub async fn request<D: Dialect>(&mut self, dialect: &mut D, wire: &mut Wire) -> Result<D::Request, Ending> {
        loop {
            let before = wire.input.len();
            let request = dialect.decode(&mut wire.input, &self.gateway.runtime.config(), false)?;
            let (requests, bytes) = (u32::from(request.is_some()), (before - wire.input.len()) as u64);
            let pause = self
                .seat()?
                .with_gate(|gate, ticket, settings, now| gate.spend(ticket, requests, bytes, settings, now));
            if !pause.is_zero() {
                self.gateway.metrics.slowed.inc();
                tokio::time::sleep(pause).await;
            }
            match request {
                Some(request) => return Ok(request),
                None => wire.exchange().await?,
            }
        }
    }

    /// Fails while this client, or its address, is locked for failing too often.
    pub fn may_log_in(&mut self, client: u64) -> Result<(), Close> {
        self.gateway.metrics.requests.login.inc();
        self.seat()?.with_gate(|gate, ticket, settings, now| gate.may_log_in(ticket, client, settings, now))
    }

    pub fn is_exempt(&self) -> bool {
        self.seat.as_ref().is_ok_and(|seat| seat.ticket.is_exempt())
    }

    pub fn login_failed(&mut self, client: u64) {
        if let Ok(seat) = &mut self.seat {
            seat.with_gate(|gate, ticket, settings, now| gate.login_failed(ticket, client, settings, now));
        }
    }

    /// Comes before the check for revocation, so that none can slip between the two.
    pub fn register(&self, principal: Principal) -> Enrolment {
        let Principal { user, device, issued_at, expires_at, accepts_deflate } = principal;
        let state = State { issued_at, expires_at, ..State::default() }.into();
        let (id, address, since) = (rand::random_range(1..=u64::MAX), self.address, now_ms());
        let link = Link { id, user, device: device.into(), address, since, accepts_deflate, state };
        Enrolment::new(self.gateway.clone(), link)
    }

    /// The last step of a login. When the user's places are all taken, their connections are asked
    /// for a sign of life first: a dead one must not keep a live device out.
    pub async fn activate(&self, enrolment: &mut Enrolment, instance: &str) -> Result<(), Close> {
        // A ban since the socket arrived has closed only the links that were registered by then.
        self.gateway.gate.lock().check_ban(self.address, now_ms())?;
        if !enrolment.activate(instance).await {
            self.gateway.registry.lock().probe(&enrolment.link.user);
            self.gateway.routes.probe(&enrolment.link.user);
            tokio::time::sleep(im_core::heartbeat::PROBE_TIME + Duration::from_secs(1)).await;
            if !enrolment.activate(instance).await {
                let close = Close::new(CloseReason::TooManyDevices, "this user has too many devices connected");
                return Err(close.retry_after(Duration::from_secs(10)));
            }
        }
        enrolment.link.state.lock().close.clone().map_or(Ok(()), |close| Err(*close))
    }

    fn seat(&mut self) -> Result<&mut Seat, Close> {
        self.seat.as_mut().map_err(|close| close.clone())
    }
}

/// Checks a token of the link's against revocations.
pub(crate) async fn admit(gateway: &Gateway, link: &Link, issued_at: i64) -> Result<Admission, Close> {
    let admit = call::Kind::Admit(Admit { device: link.device.to_string(), issued_at });
    match gateway.ask(&link.user, link.id, admit).await {
        Some(Outcome::Admission(admission)) if admission.revoked => {
            Err(Close::new(CloseReason::TokenRevoked, "the token has been revoked"))
        }
        Some(Outcome::Admission(admission)) => Ok(admission),
        _ => Err(unchecked()),
    }
}

pub(crate) fn unchecked() -> Close {
    Close::new(CloseReason::Unavailable, "the login could not be checked").retry_after(Duration::from_millis(500))
}

/// A socket's place in the gate's counts. Dropping it gives the place up.
pub(crate) struct Seat {
    gateway: Arc<Gateway>,
    pub ticket: Ticket,
}

impl Seat {
    pub fn with_gate<T>(&mut self, act: impl FnOnce(&mut Gate, &mut Ticket, &Settings, Instant) -> T) -> T {
        act(&mut self.gateway.gate.lock(), &mut self.ticket, &self.gateway.runtime.config().limits, Instant::now())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.with_gate(|gate, ticket, settings, now| gate.leave(std::mem::take(ticket), settings, now));
        self.gateway.metrics.connections.dec();
    }
}

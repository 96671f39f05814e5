//! A TCP proxy for faults that must strike at an exact moment, or spare later connections.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

/// What happens to the open connections. New ones work only while it is `Up`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Leaves the open ones as they are.
    Up,
    Cut,
    /// Bytes are lost both ways, and neither end learns when the other closes.
    Frozen,
    /// The same, but bytes towards the server still pass.
    Deaf,
    /// Bytes towards the server wait, and those towards the client pass.
    Held,
    /// What was held goes on. Neither end learns when the other closes.
    Released,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    refusing: bool,
    target: u16,
    open: Vec<watch::Sender<Flow>>,
    trap: Option<(Vec<&'static [u8]>, Flow)>,
}

impl Proxy {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, state) =
            (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(State { target, ..State::default() })));
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let mut state = shared.lock();
                if !state.refusing {
                    let flow = watch::Sender::new(Flow::Up);
                    state.open.push(flow.clone());
                    connections.spawn(relay(client, state.target, flow, shared.clone()));
                }
            }
        });
        Self { port, state, _task: AbortOnDropHandle::new(task) }
    }

    pub fn set(&self, flow: Flow) {
        let mut state = self.state.lock();
        state.refusing = !matches!(flow, Flow::Up | Flow::Released);
        if flow != Flow::Up {
            state.open.iter().for_each(|open| _ = open.send_replace(flow));
        }
    }

    /// Where new connections go.
    pub fn redirect(&self, target: u16) {
        self.state.lock().target = target;
    }

    /// Sets the flow of the first connection that sends these in turn, before the last of them passes.
    pub fn trap(&self, signs: &[&'static [u8]], flow: Flow) {
        self.state.lock().trap = Some((signs.to_vec(), flow));
    }

    pub fn has_sprung(&self) -> bool {
        self.state.lock().trap.is_none()
    }
}

async fn relay(mut client: TcpStream, target: u16, flow: watch::Sender<Flow>, state: Arc<Mutex<State>>) -> Option<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut seen = 0;
    let watch_for_trap = |bytes: &[u8]| {
        let mut state = state.lock();
        while let Some((signs, then)) = &state.trap {
            if seen >= signs.len() {
                flow.send_replace(*then);
                state.trap = None;
            } else if bytes.windows(signs[seen].len()).any(|window| window == signs[seen]) {
                seen += 1;
            } else {
                break;
            }
        }
    };
    let mut changes = flow.subscribe();
    tokio::select! {
        () = pump(from_client, to_server, &flow, true, watch_for_trap) => None,
        () = pump(from_server, to_client, &flow, false, |_| {}) => None,
        _ = async { changes.wait_for(|flow| *flow == Flow::Cut).await.is_ok() } => None,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    flow: &watch::Sender<Flow>,
    to_server: bool,
    mut inspect: impl FnMut(&[u8]),
) {
    let (mut buffer, mut flow) = (vec![0; 16 * 1024], flow.subscribe());
    while let Ok(size @ 1..) = from.read(&mut buffer).await {
        inspect(&buffer[..size]);
        let now = *flow.wait_for(|flow| *flow != Flow::Held || !to_server).await.unwrap();
        let is_lost = matches!(now, Flow::Frozen | Flow::Cut) || (now == Flow::Deaf && !to_server);
        if !is_lost && to.write_all(&buffer[..size]).await.is_err() && now != Flow::Released {
            return;
        }
    }
    let _ = flow.wait_for(|flow| matches!(flow, Flow::Up | Flow::Cut)).await;
}

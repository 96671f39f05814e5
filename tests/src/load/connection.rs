//! One client's task. In a large group its cost for each frame is what limits the generator.

use std::{
    collections::HashMap,
    future::poll_fn,
    sync::{Arc, LazyLock, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
};

use futures_util::{SinkExt as _, StreamExt as _};
use im_load::{Ledger, Streams};
use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    sync::{mpsc, oneshot},
};
use tokio_tungstenite::{WebSocketStream, tungstenite::Error};

use super::{Dialect, Heard, Message};

type Responder = oneshot::Sender<Result<(), String>>;
type Socket = WebSocketStream<TcpStream>;

/// The last id, and the sends that await an answer. In XMPP it comes on the receiver's connection.
static UNANSWERED: LazyLock<Mutex<(u64, HashMap<u64, Responder>)>> =
    LazyLock::new(|| Mutex::new((100, HashMap::new())));

pub(super) enum Command {
    Send((Option<usize>, String, Responder)),
    /// Count on this ledger from now on.
    Count(Arc<Ledger>),
}

/// Runs until the fleet lets go of it, or the server closes it.
pub(super) async fn serve(
    mut socket: Socket,
    user: usize,
    mut dialect: Box<dyn Dialect>,
    mut ledger: Arc<Ledger>,
    mut commands: mpsc::UnboundedReceiver<Command>,
    ready: oneshot::Sender<()>,
) -> Box<dyn Dialect> {
    let (mut ready, own, mut streams) = (Some(ready), format!("{user} "), Streams::default());
    let (mut out, mut taken, mut blocked) = (Vec::new(), Vec::new(), false);
    dialect.open(&mut out);
    poll_fn(|context| {
        loop {
            // Writing goes on beside reading: a server may read no more until it has been read.
            blocked = (blocked || !out.is_empty()) && write(&mut socket, &mut out, context).is_pending();
            if !blocked && let Poll::Ready(count) = commands.poll_recv_many(context, &mut taken, 64) {
                if count == 0 {
                    return Poll::Ready(());
                }
                for command in taken.drain(..) {
                    match command {
                        Command::Count(new) => (ledger, streams) = (new, Streams::default()),
                        Command::Send((to, text, answer)) => {
                            let (id, unanswered) = &mut *UNANSWERED.lock();
                            *id += 1;
                            unanswered.insert(*id, answer);
                            dialect.send(*id, to, text, &mut out);
                        }
                    }
                }
                continue;
            }
            let mut hear = |heard: Heard| match heard {
                Heard::Ready => drop(ready.take().map(|ready| ready.send(()))),
                Heard::Answer(id, outcome) => drop(UNANSWERED.lock().1.remove(&id).map(|answer| answer.send(outcome))),
                Heard::ReceiptSent => _ = ledger.open_receipts.fetch_add(1, Relaxed),
                Heard::ReceiptStored => _ = ledger.open_receipts.fetch_sub(1, Relaxed),
                Heard::Text(text) if text.starts_with(&own) => {}
                Heard::Text(text) => ledger.received(text, &mut streams),
            };
            while blocked || out.is_empty() {
                match ready!(socket.poll_next_unpin(context)) {
                    Some(Ok(frame @ (Message::Binary(_) | Message::Text(_)))) => {
                        dialect.receive(frame.into_data(), &mut hear, &mut out)
                    }
                    Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                    ending => {
                        if ledger.disconnects.fetch_add(1, Relaxed) == 0 {
                            eprintln!("a connection ended: {ending:?}");
                        }
                        return Poll::Ready(());
                    }
                }
            }
        }
    })
    .await;
    dialect
}

/// A failure shows in reading too.
fn write(socket: &mut Socket, out: &mut Vec<Message>, context: &mut Context) -> Poll<Result<(), Error>> {
    while !out.is_empty() {
        let room = ready!(socket.poll_ready_unpin(context));
        room.and_then(|()| socket.start_send_unpin(out.remove(0))).inspect_err(|_| out.clear())?;
    }
    socket.poll_flush_unpin(context)
}

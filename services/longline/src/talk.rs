//! `send` and `tail`, and how the client commands log in.

use std::{
    io::{self, Write as _},
    time::Duration,
};

use anyhow::{Context as _, bail};
use clap::Args;
use im_client::{Client, Options, Recovery, Start, Target, Update, Updates};
use im_proto::{
    UserId,
    v1::{Close, CloseReason, Content},
};
use im_runtime::Config;

use crate::describe::describe;

pub(crate) const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const SEND_TIME: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Login {
    /// The gateway, such as ws://127.0.0.1:8085/ws. Several, with commas, are tried in turn
    #[arg(long, value_delimiter = ',')]
    url: Vec<String>,
    /// A JWT, as `longline token` prints
    #[arg(long, required_unless_present = "user", conflicts_with = "user")]
    token: Option<String>,
    /// Stands for --url and --token, with `longline dev` running in this folder
    #[arg(long = "as", value_name = "USER")]
    user: Option<UserId>,
    /// The same user and device again replaces this connection
    #[arg(long)]
    device: Option<String>,
}

impl Login {
    pub fn options(self, config: &Config) -> anyhow::Result<Options> {
        let mut options = Options::new("", self.token.unwrap_or_default().trim());
        options.urls = gateway_urls(self.url, config)?;
        options.device = self.device;
        let Some(user) = self.user else {
            anyhow::ensure!(!options.token.is_empty(), "--token is empty");
            return Ok(options);
        };
        options.token = im_auth::sign(&config.auth, &user, TOKEN_LIFETIME)?;
        let settings = config.auth.clone();
        Ok(options
            .with_token_callback(move || std::future::ready(im_auth::sign(&settings, &user, TOKEN_LIFETIME).ok())))
    }
}

/// Those given, which may leave out `/ws`, or else `dev`'s.
pub(crate) fn gateway_urls(given: Vec<String>, config: &Config) -> anyhow::Result<Vec<String>> {
    let complete = |url: String| {
        let url = url.trim().trim_end_matches('/');
        if url.matches('/').count() == 2 { format!("{url}/ws") } else { url.to_owned() }
    };
    Ok(if given.is_empty() {
        vec![crate::dev::addresses_in_use(config)?.url]
    } else {
        given.into_iter().map(complete).collect()
    })
}

/// Whether a command should give up, rather than let the SDK try again.
pub(crate) fn is_final(close: &Close, has_connected: bool) -> bool {
    use CloseReason::*;
    close.recovery() != Recovery::Reconnect
        || (!has_connected && matches!(close.reason(), TooManyDevices | Banned | Locked | ProtocolError))
}

#[derive(Args)]
pub(crate) struct Send {
    #[command(flatten)]
    login: Login,
    #[arg(long, value_name = "USER", required_unless_present = "conversation", conflicts_with = "conversation")]
    to: Option<String>,
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Sending the same one again prints the first ack, and stores nothing
    #[arg(long, value_name = "CLIENT_MSG_ID")]
    id: Option<String>,
    text: String,
}

impl Send {
    pub async fn run(self, config: &Config) -> anyhow::Result<()> {
        let mut options = self.login.options(config)?;
        (options.start, options.delivery_receipts) = (Start::Now, false);
        let mut tries_left = 2 * options.urls.len();
        let (client, mut updates) = Client::connect(options)?;
        let target = self.to.map_or_else(|| Target::Conversation(self.conversation.unwrap_or_default()), Target::User);
        let id = self.id.unwrap_or_else(|| hex::encode(rand::random::<[u8; 12]>()));
        let ack = client.send_with_id(target, id.clone(), Content::text(self.text));

        let mut has_connected = false;
        let refused = async {
            loop {
                match updates.next().await {
                    Some(Update::Connected(_)) => has_connected = true,
                    Some(Update::Disconnected(close)) => {
                        // Where nothing listens at all, waiting is not what the user wants.
                        tries_left -= usize::from(!has_connected && close.reason() == CloseReason::Unspecified);
                        if is_final(&close, has_connected) || tries_left == 0 {
                            return close;
                        }
                    }
                    _ => {}
                }
            }
        };
        let ack = tokio::select! {
            ack = tokio::time::timeout(SEND_TIME, ack) => ack.ok().with_context(|| {
                format!("no ack in {SEND_TIME:?}: it may or may not be stored, so send it again with --id {id:?}")
            })??,
            close = refused => bail!("{close}"),
        };
        println!("{}", serde_json::to_string(&ack)?);
        client.close().await;
        Ok(())
    }
}

#[derive(Args)]
pub(crate) struct Tail {
    #[command(flatten)]
    login: Login,
    /// A JSON line for each event, as the HTTP API gives them
    #[arg(long)]
    json: bool,
}

impl Tail {
    pub async fn run(self, config: &Config) -> anyhow::Result<()> {
        let mut options = self.login.options(config)?;
        options.start = Start::Unread;
        let (client, updates) = Client::connect(options)?;
        let outcome =
            tokio::select! { outcome = print(updates, self.json) => outcome, _ = tokio::signal::ctrl_c() => Ok(()) };
        client.close().await;
        outcome
    }
}

async fn print(mut updates: Updates, json: bool) -> anyhow::Result<()> {
    let mut has_connected = false;
    while let Some(update) = updates.next().await {
        match update {
            Update::Event(event) => {
                let line = if json {
                    serde_json::to_string(&event)?
                } else {
                    format!("[{:.8} #{}] {}", event.conversation, event.seq, describe(&event))
                };
                match writeln!(io::stdout(), "{line}") {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                    written => written?,
                }
            }
            Update::Connected(welcome) => {
                has_connected = true;
                eprintln!("connected as {}", welcome.user);
            }
            Update::Disconnected(close) if is_final(&close, has_connected) => bail!("{close}"),
            Update::Disconnected(close) => eprintln!("{close}; trying again"),
            _ => {}
        }
    }
    Ok(())
}

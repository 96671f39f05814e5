//! `longline dev`: loopback only, with secrets of its own that the other commands can borrow.

use std::{
    fs,
    io::Write as _,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::OpenOptionsExt as _,
    path::PathBuf,
};

use anyhow::{Context as _, ensure};
use im_auth::Secret;
use im_runtime::{
    Config,
    config::{LogFormat, Source},
};
use serde::{Deserialize, Serialize};

/// `dev.json` in the data folder.
#[derive(Serialize, Deserialize)]
struct Notes {
    auth_secret: Secret,
    api_key: Secret,
    listening: Option<Addresses>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub url: String,
    pub tcp: String,
    pub api_url: String,
}

impl Notes {
    fn path(config: &Config) -> PathBuf {
        config.data_dir.join("dev.json")
    }

    fn read(config: &Config) -> anyhow::Result<Option<Self>> {
        let path = Self::path(config);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
    }

    fn write(&self, config: &Config) -> anyhow::Result<()> {
        config.create_data_dir()?;
        let (path, draft) = (Self::path(config), Self::path(config).with_extension("new"));
        let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        serde_json::to_writer_pretty(&mut file, self)?;
        file.sync_all()?;
        Ok(fs::rename(draft, path)?)
    }
}

fn addresses(config: &mut Config) -> [(&'static str, &mut SocketAddr); 5] {
    let Config { connect, business, .. } = config;
    [
        ("connect.listen", &mut connect.listen),
        ("connect.tcp_listen", &mut connect.tcp_listen),
        ("connect.ops_listen", &mut connect.ops_listen),
        ("business.http_listen", &mut business.http_listen),
        ("business.api_listen", &mut business.api_listen),
    ]
}

/// Gives the configuration `dev`'s defaults.
pub(crate) fn prepare(mut source: Source) -> anyhow::Result<Source> {
    addresses(&mut source.defaults).into_iter().for_each(|(_, address)| address.set_ip(Ipv4Addr::LOCALHOST.into()));
    source.defaults.log.format = LogFormat::Text;
    let mut config = source.load()?;
    for (key, address) in addresses(&mut config) {
        ensure!(
            address.ip().is_loopback(),
            "{key} is {address}, but `dev` lets anyone log in and so stays on loopback: use `serve`"
        );
    }
    if Notes::read(&config)?.is_none() {
        let random = || hex::encode(rand::random::<[u8; 32]>()).into();
        Notes { auth_secret: random(), api_key: random(), listening: None }.write(&config)?;
    }
    let Config { auth, api_key, .. } = borrow_secrets(config)?;
    (source.defaults.auth.secret, source.defaults.api_key) = (auth.secret, api_key);
    Ok(source)
}

/// Fills in the secrets that are not configured from those that `dev` has made in this folder.
pub(crate) fn borrow_secrets(mut config: Config) -> anyhow::Result<Config> {
    if let Some(notes) = Notes::read(&config)? {
        for (setting, made) in [(&mut config.auth.secret, notes.auth_secret), (&mut config.api_key, notes.api_key)] {
            if !setting.is_set() {
                *setting = made;
            }
        }
    }
    Ok(config)
}

/// Those of the `dev` that runs, or last ran, in this folder.
pub(crate) fn addresses_in_use(config: &Config) -> anyhow::Result<Addresses> {
    Notes::read(config)?.and_then(|notes| notes.listening).context("give --url, or run `longline dev` in this folder")
}

/// Notes where the server listens, and prints what to try next.
pub(crate) fn announce(config: &Config) -> anyhow::Result<()> {
    let scheme = if config.connect.tls_cert_file.is_some() { "wss" } else { "ws" };
    let (url, api_url) =
        (format!("{scheme}://{}/ws", config.connect.listen), format!("http://{}", config.business.api_listen));
    let notes = Notes::read(config)?.context("the data folder has lost its dev.json")?;
    // A key that was configured may also be in use elsewhere, and is not for the terminal.
    let key =
        if notes.api_key == config.api_key { notes.api_key.expose() } else { "the one you configured" }.to_owned();
    let listening =
        Some(Addresses { url: url.clone(), tcp: config.connect.tcp_listen.to_string(), api_url: api_url.clone() });
    Notes { listening, ..notes }.write(config)?;
    let longline = if std::env::var_os("CARGO").is_some() { "cargo run -q --release --" } else { "longline" };
    let (page, devices, data) = (config.business.http_listen, config.connect.tcp_listen, config.data_dir.display());
    writeln!(
        std::io::stdout(),
        "
Longline is running. Open http://{page} in two tabs, and chat.

  WebSocket   {url}
  Devices     tcp://{devices}
  HTTP API    {api_url}/docs
  Console     {api_url}/console
  API key     {key}
  Data        {data}

Or, in other terminals in this folder:

  {longline} tail --as bob
  {longline} send --as alice --to bob hello
  {longline} chat --as alice
  {longline} bench direct --connections 100 --seconds 5
"
    )?;
    Ok(())
}

//! The directory in Redis. `exchange.lua` describes the keys.

use std::{
    fmt::Write as _,
    path::PathBuf,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Context as _, ensure};
use async_trait::async_trait;
use im_proto::internal::{GatewayStatus, Report};
use parking_lot::Mutex;
use prost::Message as _;
use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo as _, RedisResult, Script, TlsCertificates,
    aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use super::{Directory, Lease, News, Route, Update, Verdict, Whereabouts};
use crate::GatewayId;

const TIMEOUT: Duration = Duration::from_secs(2);
/// After a failure, calls fail at once for this long, so that a hung server delays few of them.
const PAUSE: Duration = Duration::from_millis(500);

static EXCHANGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("exchange.lua")));

#[derive(Debug, Clone, Default)]
pub struct RedisOptions {
    pub url: String,
    pub ca_file: Option<PathBuf>,
}

pub struct RedisDirectory {
    client: Client,
    /// The namespace and a colon.
    prefix: String,
    link: Mutex<Link>,
}

#[derive(Clone)]
enum Link {
    Up(MultiplexedConnection),
    DownUntil(Instant),
}

impl RedisDirectory {
    /// Connects at the first call.
    pub fn new(options: &RedisOptions, namespace: &str) -> anyhow::Result<Self> {
        let info = options.url.as_str().into_connection_info().context("redis.url")?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let client = match &options.ca_file {
            Some(file) => {
                let root_cert = Some(std::fs::read(file).context("redis.ca_file")?);
                Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
            }
            None => Client::open(info),
        };
        let link = Mutex::new(Link::DownUntil(Instant::now()));
        Ok(Self { client: client.context("redis.url")?, prefix: format!("{namespace}:"), link })
    }

    /// Any failure gets a new connection: the old one may lead to a hung or demoted server. A
    /// connection that the server had closed while it was idle is replaced within the call.
    async fn call<T, F>(&self, request: impl Fn(MultiplexedConnection) -> F) -> anyhow::Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let link = self.link.lock().clone();
        let result = match link {
            Link::DownUntil(until) => {
                ensure!(Instant::now() >= until, "Redis is away");
                self.reconnect(&request).await
            }
            Link::Up(connection) => match request(connection).await {
                Err(error) if error.is_connection_dropped() => self.reconnect(&request).await,
                other => other,
            },
        };
        Ok(result.inspect_err(|_| *self.link.lock() = Link::DownUntil(Instant::now() + PAUSE))?)
    }

    async fn reconnect<T, F>(&self, request: impl Fn(MultiplexedConnection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
        let connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        *self.link.lock() = Link::Up(connection.clone());
        request(connection).await
    }

    async fn query<T: redis::FromRedisValue>(&self, pipeline: &redis::Pipeline) -> anyhow::Result<T> {
        self.call(|mut connection| async move { pipeline.query_async(&mut connection).await }).await
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn route_keys(&self, users: &[&str]) -> Vec<String> {
        users.iter().map(|user| format!("{}u:{user}", self.prefix)).collect()
    }

    /// Starts a pipeline whose first two answers are a [`Leases`].
    fn with_leases(&self) -> redis::Pipeline {
        let mut pipeline = redis::pipe();
        pipeline.atomic().cmd("TIME").zrange_withscores(self.key("leases"), 0, -1);
        pipeline
    }
}

type Time = (i64, i64);
type Leases = Vec<(String, f64)>;

fn live((seconds, micros): Time, leases: Leases) -> Vec<Lease> {
    let now = (seconds * 1000 + micros / 1000) as f64;
    leases.into_iter().filter(|(_, ends)| *ends > now).filter_map(|(lease, _)| lease.parse().ok()).collect()
}

fn routes(text: &Option<String>) -> impl Iterator<Item = Route> {
    text.iter().flat_map(|text| text.split_terminator('\n')).filter_map(|line| {
        let mut fields = line.split('\t');
        Some(Route {
            lease: fields.next()?.parse().ok()?,
            connection: fields.next()?.parse().ok()?,
            since: fields.next()?.parse().ok()?,
            device: fields.next()?.to_owned(),
        })
    })
}

fn presence(text: &str) -> impl Iterator<Item = (String, Option<i64>)> {
    let lines = text.split_terminator('\n').filter_map(|line| line.split_once('\t'));
    lines.map(|(user, left_at)| (user.to_owned(), left_at.parse().ok()))
}

#[async_trait]
impl Directory for RedisDirectory {
    async fn exchange(&self, update: &Update) -> anyhow::Result<Option<News>> {
        let (mut leaves, mut joins) = (String::new(), String::new());
        for (user, connection) in &update.leaves {
            writeln!(leaves, "{user}\t{connection}")?;
        }
        for join in &update.joins {
            writeln!(
                joins,
                "{}\t{}\t{}\t{}\t{}",
                join.user,
                join.connection,
                join.since,
                join.device,
                u8::from(join.again)
            )?;
        }
        let mut script = EXCHANGE.arg(&self.prefix);
        script
            .arg(update.lease.to_string())
            .arg(update.lease_time.as_millis() as u64)
            .arg(update.cursor.as_deref().unwrap_or(""))
            .arg(update.grace.as_millis() as u64)
            .arg(update.max_devices)
            .arg(update.report.as_ref().map(Report::encode_to_vec).unwrap_or_default())
            .arg(update.status.as_ref().map(GatewayStatus::encode_to_vec).unwrap_or_default())
            .arg(leaves)
            .arg(joins);
        type Reply = Option<(String, Vec<String>, String, Vec<(String, Vec<u8>, String)>)>;
        let script = &script;
        let reply: Reply =
            self.call(|mut connection| async move { script.invoke_async(&mut connection).await }).await?;
        let Some((cursor, verdicts, departed, entries)) = reply else { return Ok(None) };

        let mut news = News { cursor, ..News::default() };
        for verdict in verdicts {
            news.verdicts.push(match verdict.as_str() {
                "joined" => Verdict::Joined,
                "superseded" => Verdict::Superseded,
                "full" => Verdict::TooManyDevices,
                connection => Verdict::Replaced(connection.parse()?),
            });
        }
        news.departed.extend(presence(&departed).filter_map(|(user, left_at)| Some((user, left_at?))));
        for (from, report, lines) in entries {
            let gateway = from.parse::<Lease>()?.gateway;
            if gateway != update.lease.gateway && !report.is_empty() {
                news.reports.push((gateway, Report::decode(&report[..])?));
            }
            news.presence.extend(presence(&lines));
        }
        Ok(Some(news))
    }

    async fn gateways_of(&self, users: &[&str]) -> anyhow::Result<Vec<Vec<GatewayId>>> {
        if users.is_empty() {
            return Ok(Vec::new());
        }
        let (texts,): (Vec<Option<String>>,) =
            self.query(redis::pipe().cmd("MGET").arg(self.route_keys(users))).await?;
        Ok(texts.iter().map(|text| routes(text).map(|route| route.lease.gateway).collect()).collect())
    }

    async fn locate(&self, users: &[&str]) -> anyhow::Result<Vec<Whereabouts>> {
        if users.is_empty() {
            return Ok(Vec::new());
        }
        let mut pipeline = self.with_leases();
        pipeline.cmd("MGET").arg(self.route_keys(users)).cmd("ZMSCORE").arg(self.key("leaving")).arg(users);
        let (time, leases, texts, left): (Time, Leases, Vec<Option<String>>, Vec<Option<f64>>) =
            self.query(&pipeline).await?;
        let live = live(time, leases);
        let found = texts.iter().zip(left).map(|(text, left_at)| Whereabouts {
            routes: routes(text).filter(|route| live.contains(&route.lease)).collect(),
            left_at: left_at.map(|at| at as i64),
        });
        Ok(found.collect())
    }

    async fn gateways(&self) -> anyhow::Result<Vec<(GatewayId, GatewayStatus)>> {
        type Statuses = std::collections::HashMap<String, Vec<u8>>;
        let (time, leases, statuses): (Time, Leases, Statuses) =
            self.query(self.with_leases().hgetall(self.key("status"))).await?;
        // Leases are sorted by their end, so a gateway's current one comes last.
        let newest: std::collections::BTreeMap<_, _> = live(time, leases)
            .into_iter()
            .filter_map(|lease| {
                Some((lease.gateway, GatewayStatus::decode(&statuses.get(&lease.to_string())?[..]).ok()?))
            })
            .collect();
        Ok(newest.into_iter().collect())
    }

    async fn claim(&self, database: &str, period: Duration) -> anyhow::Result<bool> {
        const CLAIM: &str = "if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
                             redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) return 1";
        let mut pipeline = redis::pipe();
        pipeline.cmd("EVAL").arg(CLAIM).arg(1).arg(self.key("database")).arg(database).arg(period.as_millis() as u64);
        self.query::<(bool,)>(&pipeline).await.map(|(ours,)| ours)
    }
}

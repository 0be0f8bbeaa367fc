//! The gRPC client of `zoekt-webserver`.

use std::{
    collections::HashMap,
    net::SocketAddr,
    path::Path,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use http::uri::PathAndQuery;
use serde::{Deserialize, Serialize};
use tonic::{
    Code, Request, Status,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use crate::{
    foreign::{ListedRepo, Names},
    query::Query,
    turns::Turns,
    wire::{self, FileMatch},
};

const STREAM_SEARCH: &str = "/zoekt.webserver.v1.WebserverService/StreamSearch";
const LIST: &str = "/zoekt.webserver.v1.WebserverService/List";

/// Zoekt caps matches but not bytes, and a line can be megabytes long. A search stops once it has received this much.
pub const MAX_RESULT_BYTES: usize = 48 << 20;
/// How long past its own deadline Zoekt may take to hand over what it has.
const GRACE: Duration = Duration::from_secs(5);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The query is at fault. The text is about the query alone.
    #[error("Zoekt refused the query: {0}")]
    Refused(String),
    /// The text may name shards and paths, so it is for the log.
    #[error("cannot ask Zoekt: {0}")]
    Failed(String),
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::InvalidArgument => Self::Refused(status.message().to_owned()),
            code => Self::Failed(format!("{code:?}: {}", status.message())),
        }
    }
}

/// How much work a search may do. Limits count matching lines.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Options {
    /// A shard is left after the file that reaches this.
    pub shard_limit: usize,
    /// No further shard is started once this is passed. Which shards have been started by then varies.
    pub total_limit: usize,
    pub context_lines: usize,
    /// Each file comes with all of its content.
    pub whole: bool,
    pub time: Duration,
}

#[derive(Debug, Default)]
pub struct Matches {
    /// In no particular order.
    pub files: Vec<FileMatch>,
    pub gaps: Gaps,
}

/// Why files that match may be missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gaps {
    pub limited: bool,
    pub timed_out: bool,
    /// A shard is damaged, or Zoekt is still loading.
    pub unreadable: bool,
}

impl Gaps {
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

impl std::ops::BitOrAssign for Gaps {
    fn bitor_assign(&mut self, other: Self) {
        self.limited |= other.limited;
        self.timed_out |= other.timed_out;
        self.unreadable |= other.unreadable;
    }
}

/// Where Zoekt listens.
#[derive(Clone, Debug)]
pub struct Address(Endpoint);

#[derive(Debug, thiserror::Error)]
#[error("it must be http://host:port; Zoekt's gRPC service is spoken to without TLS or a path")]
pub struct BadAddress;

impl Address {
    pub fn socket(path: &Path) -> Self {
        Self(Endpoint::from_shared(format!("unix://{}", path.display())).expect("any path is taken"))
    }
}

/// Takes `http://host:port`, or `host:port`.
impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        let authority = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
        let endpoint = Endpoint::from_shared(format!("http://{authority}")).ok();
        let endpoint = endpoint.filter(|_| !authority.contains(['/', '@', '?', '#']));
        endpoint.map(Self).ok_or(BadAddress)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.uri().fmt(f)
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self(Endpoint::from_shared(format!("http://{address}")).expect("a socket address is a valid host"))
    }
}

/// Cheap to clone; clones share one connection, which is made on first use and again after a failure.
#[derive(Clone, Debug)]
pub struct Client {
    channel: Channel,
    names: Option<Arc<Names>>,
    turns: Option<Turns>,
    crashes: Arc<AtomicU64>,
}

impl Client {
    /// Must be called inside a Tokio runtime.
    pub fn connect(Address(endpoint): Address) -> Self {
        Self {
            channel: endpoint.connect_timeout(GRACE).connect_lazy(),
            names: None,
            turns: None,
            crashes: Arc::default(),
        }
    }

    /// The same, for one caller among many.
    pub fn taking(self, turns: Turns) -> Self {
        Self { turns: Some(turns), ..self }
    }

    /// To hold while running a [`Scan`](crate::Scan), so that one caller has no more threads than there are cores.
    pub async fn turn_to_scan(&self) -> Option<impl Send> {
        self.turns.as_ref()?.to_scan().await
    }

    /// Dropping the future cancels the search in Zoekt.
    pub async fn search(&self, query: &Query, options: Options) -> Result<Matches, Error> {
        let search = |time| within(time + GRACE, self.collect(query, Options { time, ..options }));
        let Some(turns) = &self.turns else { return search(options.time).await };
        let gaps = Gaps { limited: true, timed_out: true, unreadable: false };
        turns.take(options.time, search).await.unwrap_or(Ok(Matches { files: Vec::new(), gaps }))
    }

    /// How many shards are loaded for each Zoekt id that `among` selects.
    pub async fn loaded_shards(&self, among: &Query) -> Result<HashMap<u32, u32>, Error> {
        Ok(self.list(among).await?.iter().map(|entry| (entry.repository.id, entry.stats.shards)).collect())
    }

    /// Lists an index that somebody else wrote, by name. The client that it gives knows them by the ids in that list.
    pub async fn adopt(self) -> Result<(Self, Vec<ListedRepo>), Error> {
        let (names, repos) = Names::of(self.list(&Query::Const(true)).await?);
        Ok((Self { names: Some(Arc::new(names)), ..self }, repos))
    }

    /// How many searches so far have met a shard that Zoekt could not read.
    pub fn crashes(&self) -> u64 {
        self.crashes.load(Ordering::Relaxed)
    }

    pub fn is_foreign(&self) -> bool {
        self.names.is_some()
    }

    async fn list(&self, among: &Query) -> Result<Vec<wire::RepoListEntry>, Error> {
        within(LIST_TIMEOUT, async {
            let request = Request::new(wire::ListRequest { query: wire::Q::new(among, None) });
            let codec = ProstCodec::<_, wire::ListResponse>::default();
            Ok(self.ready().await?.unary(request, PathAndQuery::from_static(LIST), codec).await?.into_inner().repos)
        })
        .await
    }

    /// Streams, because the unary call sorts all results so far after every shard, and we rank them ourselves.
    async fn collect(&self, query: &Query, options: Options) -> Result<Matches, Error> {
        let started = Instant::now();
        let request = wire::SearchRequest {
            query: wire::Q::new(query, self.names.as_deref()),
            options: wire::SearchOptions {
                whole: options.whole,
                shard_max_match_count: options.shard_limit as u64,
                total_max_match_count: options.total_limit as u64,
                max_wall_time: wire::Duration { seconds: options.time.as_secs(), nanos: options.time.subsec_nanos() },
                num_context_lines: options.context_lines as u64,
            },
        };
        let request = Request::new(wire::StreamSearchRequest { request });
        let codec = ProstCodec::<_, wire::StreamSearchResponse>::default();
        let path = PathAndQuery::from_static(STREAM_SEARCH);
        let mut stream = self.ready().await?.server_streaming(request, path, codec).await?.into_inner();

        let mut found = Matches::default();
        let (mut lines, mut bytes) = (0, 0);
        while bytes <= MAX_RESULT_BYTES
            && let Some(wire::StreamSearchResponse { chunk }) = stream.message().await?
        {
            found.gaps.unreadable |= chunk.stats.crashes > 0;
            found.gaps.limited |= chunk.stats.files_skipped > 0 || chunk.stats.shards_skipped > 0;
            lines += chunk.files.iter().map(FileMatch::line_count).sum::<usize>();
            bytes += chunk.files.iter().map(FileMatch::size).sum::<usize>();
            found.files.extend(chunk.files);
        }
        self.crashes.fetch_add(found.gaps.unreadable.into(), Ordering::Relaxed);
        if let Some(names) = &self.names {
            found.files.iter_mut().for_each(|file| names.translate(file));
        }
        // Zoekt reports its deadline as skipped work, and does not report the shards that the total limit cost.
        found.gaps.timed_out = found.gaps.limited && started.elapsed() >= options.time;
        found.gaps.limited |= lines > options.total_limit || bytes > MAX_RESULT_BYTES;
        Ok(found)
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Error> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(256 << 20);
        grpc.ready().await.map_err(|error| Error::Failed(error.to_string()))?;
        Ok(grpc)
    }
}

async fn within<T>(time: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let outcome = tokio::time::timeout(time, call).await;
    outcome.unwrap_or_else(|_| Err(Error::Failed(format!("no answer within {} s", time.as_secs()))))
}

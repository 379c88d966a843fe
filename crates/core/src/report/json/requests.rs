//! The requests, statements and peers of a profile's JSON report.

use serde::Serialize;

use crate::analysis::requests::{Query, Request};
use crate::analysis::tree::seconds;
use crate::analysis::{Place, Summary, peers};
use crate::model::Metric;

#[derive(Serialize)]
pub struct ServiceJson<'a> {
    requests: Vec<RequestJson<'a>>,
    queries: Vec<QueryJson<'a>>,
    peers: Vec<PeerJson<'a>>,
}

#[derive(Serialize)]
struct RequestJson<'a> {
    name: &'a str,
    count: Option<u64>,
    total_s: f64,
    cpu_s: f64,
    wait_s: Option<f64>,
    database_s: f64,
    queries: Option<u64>,
    p50_s: Option<f64>,
    p99_s: Option<f64>,
    max_s: Option<f64>,
    file: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct QueryJson<'a> {
    statement: &'a str,
    count: Option<u64>,
    total_s: f64,
    file: Option<&'a str>,
    line: Option<u32>,
    request: Option<&'a str>,
}

#[derive(Serialize)]
struct PeerJson<'a> {
    address: &'a str,
    wait_s: f64,
}

impl<'a> ServiceJson<'a> {
    pub fn of(summary: &Summary<'a>) -> Self {
        let profile = summary.profile;
        let request = |row: &Request<'a>| {
            let (&Request { name, count, queries, p50_s, p99_s, max_s, .. }, place) =
                (row, summary.place(row.site));
            RequestJson {
                name,
                count,
                total_s: seconds(row.total_ns),
                cpu_s: seconds(row.cpu_ns),
                wait_s: profile.measured.has(Metric::Wait).then(|| seconds(row.wait_ns)),
                database_s: seconds(row.split.database_ns),
                queries,
                p50_s,
                p99_s,
                max_s,
                file: place.file,
                line: place.line,
            }
        };
        let query = |&Query { statement, request, site, count, time_ns, .. }: &Query<'a>| {
            let Place { file, line, .. } = summary.place(site);
            let request = request.map(|id| profile.labels[id as usize].name.as_str());
            QueryJson { statement, count, total_s: seconds(time_ns), file, line, request }
        };
        let peer = |peer: peers::Peer<'a>| PeerJson { address: peer.address, wait_s: seconds(peer.wait_ns) };
        Self {
            requests: summary.requests.rows.iter().map(request).collect(),
            queries: summary.requests.queries.iter().map(query).collect(),
            peers: peers::rows(summary).into_iter().map(peer).collect(),
        }
    }
}

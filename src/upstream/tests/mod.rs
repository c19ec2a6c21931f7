//! Each test runs against a loopback server. AWS's own hosts are reached through it, as a proxy.

mod credentials;
mod routing;
mod sending;

use std::collections::VecDeque;
use std::sync::Arc;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::SignableBody;
use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::prepare::Prepared;
use super::*;
use crate::action::{self, Released};
use crate::clock::Clock;
use crate::identity::Upload;
use crate::identity::fixtures::{Draft, SECRET};
use crate::value::Value;
use crate::wire::{self, Call, Decoded, Outgoing};
use crate::{catalog, tls};

const ROLE: &str = "arn:aws:iam::111122223333:role/gateway";

struct Server {
    settings: Settings,
    script: Arc<Mutex<VecDeque<Step>>>,
    seen: mpsc::UnboundedReceiver<Seen>,
    _tasks: JoinSet<()>,
    _authority: tempfile::TempDir,
}

/// What the server does with its next request. Past the end of the script it answers 200.
enum Step {
    Answer(Response<String>),
    AnswerUnread(Response<String>),
    HangUp,
    HangUpUnread,
}

struct Seen {
    head: Parts,
    /// `None` if the request was incomplete.
    body: Option<Bytes>,
    connection: usize,
}

impl Server {
    /// As `--upstream`.
    async fn fixed() -> Self {
        Self::start(false).await
    }

    /// As a proxy to AWS, with a private authority.
    async fn aws() -> Self {
        Self::start(true).await
    }

    async fn start(is_proxy: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = Some(format!("http://{}", listener.local_addr().unwrap()));
        let (authority, clock) = (tempfile::tempdir().unwrap(), Clock::default());
        let hosts = ["", "us-east-1.", "s3.us-east-1.", "s3.eu-west-1.", "s3-eu-west-1.", "timestream.us-east-1."];
        let hosts = hosts.map(|labels| format!("{labels}amazonaws.com")).to_vec();
        let acceptor = tls::acceptor(&tls::Source::Local { dir: authority.path().into(), hosts }, clock.now()).unwrap();
        let (script, (record, seen)) = (Arc::<Mutex<VecDeque<Step>>>::default(), mpsc::unbounded_channel());

        let (mut tasks, steps) = (JoinSet::new(), script.clone());
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            for number in 0.. {
                let (mut stream, _) = listener.accept().await.unwrap();
                if !is_proxy {
                    connections.spawn(serve(stream, number, steps.clone(), record.clone()));
                    continue;
                }
                let mut connect = Vec::new();
                while !connect.ends_with(b"\r\n\r\n") {
                    connect.push(stream.read_u8().await.unwrap());
                }
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                if let Ok(stream) = acceptor.accept(stream).await {
                    connections.spawn(serve(stream, number, steps.clone(), record.clone()));
                }
            }
        });
        let settings = Settings {
            lookup_share: None,
            account: Account { upstream: url.clone().filter(|_| !is_proxy), ..Account::default() },
            proxy: url,
            ca_bundle: Some(tls::ca_path(authority.path())),
            keys: Some(keys("AKIAGATEWAY")),
            clock,
            limits: <_>::default(),
        };
        Self { settings, script, seen, _tasks: tasks, _authority: authority }
    }

    async fn upstream(&self) -> Upstream {
        Upstream::new(self.settings.clone()).await.unwrap()
    }

    fn will(&self, step: Step) {
        self.script.lock().push_back(step);
    }

    fn answers(&self, status: u16, headers: &[(&str, &str)], body: impl Into<String>) {
        let response = headers.iter().fold(Response::builder(), |all, (name, value)| all.header(*name, *value));
        self.will(Step::Answer(response.status(status).body(body.into()).unwrap()));
    }

    async fn next(&mut self) -> Seen {
        self.seen.recv().await.unwrap()
    }

    fn all(&mut self) -> Vec<Seen> {
        std::iter::from_fn(|| self.seen.try_recv().ok()).collect()
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: usize,
    script: Arc<Mutex<VecDeque<Step>>>,
    record: mpsc::UnboundedSender<Seen>,
) {
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let (step, record) = (script.lock().pop_front(), record.clone());
        async move {
            let (head, body) = request.into_parts();
            let body = match step {
                Some(Step::HangUpUnread | Step::AnswerUnread(_)) => None,
                _ => body.collect().await.ok().map(|body| body.to_bytes()),
            };
            record.send(Seen { head, body, connection }).unwrap();
            match step {
                None => Ok(Response::new(Full::from("done"))),
                Some(Step::Answer(response) | Step::AnswerUnread(response)) => Ok(response.map(Full::<Bytes>::from)),
                Some(_) => Err("hung up"),
            }
        }
    });
    let _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

impl Seen {
    fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn url(&self) -> String {
        format!("{}{}", self.header("host"), self.head.uri)
    }

    /// Signs the same request with the aws-sigv4 crate, and compares.
    fn assert_signed(&self, id: &str, region: &str, service: &str) {
        let own =
            ["authorization", "content-length", "expect", "transfer-encoding", "x-amz-date", "x-amz-security-token"];
        let names = self.head.headers.keys().map(|name| name.as_str()).filter(|name| !own.contains(name));
        let url = format!("http://{}", self.url());
        let payload = SignableBody::Precomputed(self.header("x-amz-content-sha256").into());
        let draft = Draft {
            region,
            headers: names.map(|name| (name, self.header(name))).collect(),
            keys: Credentials::new(id, SECRET, Some("token".into()), None, "test"),
            time: self.header("x-amz-date").parse().unwrap(),
            ..Draft::new(self.head.method.as_str(), &url, service, payload)
        };
        assert_eq!(self.header("authorization"), draft.sign().0.headers["authorization"]);
    }
}

fn at(url: &str) -> Account {
    Account { upstream: Some(url.into()), ..Account::default() }
}

fn keys(id: &str) -> Keys {
    Keys { id: id.into(), secret: SECRET.into(), token: Some("token".into()), expires: None }
}

fn identity(upstream: &Upstream) -> Identity {
    Identity::of_session(upstream, keys("ASIASESSION"), ROLE).unwrap()
}

fn call(id: &str, region: &str, params: Value) -> Call {
    let (op, params) = (catalog::operation(id).unwrap(), params.as_object().unwrap().clone());
    Call { op, region: region.into(), params, unknown: vec![], payload: None }
}

fn released(identity: &Identity, call: &Call, outgoing: Outgoing, upload: Option<Upload>) -> Released<Identity> {
    let decoded = Decoded { call: call.clone(), protocol: call.op.service.protocols[0], outgoing };
    Released::for_test(action::Request::new(decoded, upload, identity.clone()))
}

async fn prepare(upstream: &Upstream, identity: &Identity, call: &Call) -> Result<Prepared, Unavailable> {
    upstream.prepare(released(identity, call, wire::encode(call.op, &call.params).unwrap(), None).finish()).await
}

async fn send(upstream: &Upstream, call: &Call, upload: Option<Upload>) -> Result<Response<Bytes>, SendError> {
    let mut outgoing = wire::encode(call.op, &call.params).unwrap();
    if upload.is_some() {
        outgoing.headers = [(CONTENT_ENCODING, "gzip"), ("content-md5".parse().unwrap(), "bWQ1")]
            .map(|(name, value)| (name, value.parse().unwrap()))
            .into_iter()
            .collect();
    }
    let (head, body) = super::send(released(&identity(upstream), call, outgoing, upload)).await?.into_parts();
    Ok(Response::from_parts(head, body.collect().await.unwrap().to_bytes()))
}

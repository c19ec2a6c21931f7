//! The whole gateway over a disk that fails or a clock that jumps, with effects counted at a scripted upstream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use jiff::SignedDuration;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::action::review::Consent;
use crate::action::{Card, State};
use crate::clock::Clock;
use crate::listener::listen;
use crate::rules::RuleSet;
use crate::shares::Limits;
use crate::store::testing::{Disk, export, verify};
use crate::store::{Folder, Store};
use crate::upstream::{self, Accounts, Keys};
use crate::vault::Vault;

const RULES: &str = r#"
    @id("reads") permit (principal, action in Action::"read", resource);
    @id("sends") permit (principal, action == Action::"sqs:SendMessage", resource);
    @id("ask") @hold @otherwise permit (principal, action in Action::"change", resource);
"#;

/// How often each queue was changed.
type Effects = Arc<Mutex<BTreeMap<String, u32>>>;

struct Running {
    gateway: Gateway,
    store: Store,
    clock: Clock,
    _folder: tempfile::TempDir,
    address: std::net::SocketAddr,
}

async fn aws(effects: Effects, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let operation = request.headers().get("x-amz-target").map(|target| target.to_str().unwrap().to_owned());
    let body = request.into_body().collect().await.unwrap().to_bytes();
    let answer = match operation.as_deref() {
        None => {
            "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>111122223333</Account>\
                 <Arn>arn:aws:iam::111122223333:user/gateway</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>"
        }
        Some("AmazonSQS.SendMessage" | "AmazonSQS.PurgeQueue") => {
            let url = serde_json::from_slice::<Value>(&body).unwrap()["QueueUrl"].as_str().unwrap().to_owned();
            *effects.lock().entry(url).or_default() += 1;
            "{}"
        }
        Some("AmazonSQS.GetQueueAttributes") => r#"{"Attributes":{}}"#,
        Some(_) => "{}",
    };
    Response::new(answer.into())
}

impl Running {
    async fn start(disk: &Disk, upstream: &str) -> Self {
        let clock = Clock::default();
        let keys = Keys { id: "AKIDEXAMPLE".into(), secret: "secret".into(), token: None, expires: None };
        let upstream = upstream::Settings {
            account: upstream::Account { upstream: Some(upstream.into()), ..Default::default() },
            keys: Some(keys),
            ..Default::default()
        };
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings {
            limits: Limits::default(),
            folder: Folder::at(folder.path().into()),
            guard: None,
            assessor: None,
            rules_path: None,
            hold_wait: Some(Duration::ZERO),
            keep_changes: SignedDuration::from_hours(1),
            hold_expiry: SignedDuration::from_hours(1),
            host_names: Vec::new(),
            hosts_files: None,
            is_tls: false,
            first_token: "token".into(),
        };
        let (rules, store) = (RuleSet::parse("rules", RULES).unwrap(), disk.store(&clock).unwrap());
        let upstream = Accounts::new(upstream, Vec::new()).await.unwrap();
        let gateway = Gateway::start(settings, rules, store.clone(), Vault::new(&[1; 32]), upstream, clock.clone())
            .await
            .unwrap();
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, served) = (socket.local_addr().unwrap(), gateway.agents.clone());
        tokio::spawn(listen(socket, None, 100, gateway.upkeep.closing(), move |request, on| {
            served.clone().serve(request, on)
        }));
        Self { gateway, store, clock, _folder: folder, address }
    }

    fn access(&self) -> Access {
        self.gateway.operators.access_for_token("token").unwrap().unwrap()
    }

    fn cards(&self, state: State) -> Vec<Card> {
        let mut cards = Vec::new();
        let listed = self.access().each_card(state, |card| {
            cards.push(card);
            Ok(())
        });
        listed.map(|()| cards).unwrap()
    }

    /// The queue's name is also the SDK's invocation id, so asking twice is a retry.
    async fn call(&self, key: &AgentKey, operation: &str, queue: &str) -> StatusCode {
        let mut params = json!({ "QueueUrl": url(queue) });
        if operation == "SendMessage" {
            params["MessageBody"] = "hello".into();
        }
        self.send(key, operation, &params, queue).await
    }

    async fn send(&self, key: &AgentKey, operation: &str, params: &Value, invocation: &str) -> StatusCode {
        use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
        let (body, host, target) = (params.to_string(), self.address.to_string(), format!("AmazonSQS.{operation}"));
        let headers = [
            ("host", host.as_str()),
            ("content-type", "application/x-amz-json-1.0"),
            ("x-amz-target", &target),
            ("amz-sdk-invocation-id", invocation),
        ];
        let identity = aws_credential_types::Credentials::new(&key.id, &key.secret, None, None, "test").into();
        let signing = aws_sigv4::sign::v4::SigningParams::builder().identity(&identity).region("us-east-1").name("sqs");
        let signing = signing
            .time(Clock::default().now().try_into().unwrap())
            .settings(SigningSettings::default())
            .build()
            .unwrap();
        let signable = SignableRequest::new("POST", "/", headers.into_iter(), SignableBody::Bytes(body.as_bytes()));
        let signed = sign(signable.unwrap(), &signing.into()).unwrap().into_parts().0;
        let request = headers
            .into_iter()
            .chain(signed.headers())
            .fold(Request::post("/"), |to, (name, value)| to.header(name, value));

        let stream = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        sender.send_request(request.body(Full::<Bytes>::from(body)).unwrap()).await.unwrap().status()
    }

    /// A read, a permitted change and an approved one. Returns the queues whose calls got AWS's answer.
    async fn work(&self, key: &AgentKey) -> Vec<&'static str> {
        self.call(key, "PurgeQueue", "approved").await;
        for card in self.cards(State::HeldForReview) {
            drop(self.access().approve(card.id, Consent { digest: card.digest, ..Consent::default() }).await);
        }
        let mut answered = Vec::new();
        for (operation, queue) in
            [("PurgeQueue", "approved"), ("SendMessage", "permitted"), ("GetQueueAttributes", "read")]
        {
            answered.extend(self.call(key, operation, queue).await.is_success().then_some(queue));
        }
        answered
    }
}

fn url(queue: &str) -> String {
    format!("https://sqs.us-east-1.amazonaws.com/111122223333/{queue}")
}

#[tokio::test]
async fn a_failure_at_any_write_leaves_no_effect_without_a_record_and_none_twice() {
    let effects = Effects::default();
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (upstream, counted) = (format!("http://{}", socket.local_addr().unwrap()), effects.clone());
    tokio::spawn(listen(socket, None, 10000, std::future::pending(), move |request, _| aws(counted.clone(), request)));

    for allowed in 0.. {
        let disk = Disk::default();
        let first = Running::start(&disk, &upstream).await;
        let key = first.access().issue_key(("agent".parse().unwrap(), None), Lease::Permanent, None).await.unwrap();
        effects.lock().clear();
        disk.fail_after(allowed);
        let answered = first.work(&key).await;
        assert_eq!(first.gateway.operators.is_serving().await, answered.len() == 3, "after {allowed} writes");
        assert!(allowed > 0 || effects.lock().is_empty());
        let disk = disk.after_power_cut();
        first.gateway.upkeep.shut_down().await;

        let second = Running::start(&disk, &upstream).await;
        let lines = export(&second.store);
        let is_recorded =
            |url: &String| lines.iter().any(|line| line.contains(r#""state":"EXECUTING""#) && line.contains(url));
        assert!(effects.lock().keys().all(is_recorded), "an effect has no record after {allowed} writes");
        assert!(answered.iter().map(|queue| url(queue)).all(|url| is_recorded(&url)), "an answer has no record");

        second.work(&key).await;
        // A commit that failed may have landed. Its call was then not sent, and is UNKNOWN since nothing can tell that.
        let unknowns = second.cards(State::Unknown);
        for queue in ["approved", "permitted"] {
            let is_unknown = unknowns.iter().any(|card| card.params.as_str().contains(&url(queue)));
            let times = effects.lock().get(&url(queue)).copied().unwrap_or(0);
            assert!(times == 1 || times == 0 && is_unknown, "{queue} took effect {times} times after {allowed} writes");
        }
        verify(&export(&second.store)).unwrap();
        second.gateway.upkeep.shut_down().await;
        if answered.len() == 3 {
            return assert!(allowed > 10);
        }
    }
}

/// The tags of `unread` cannot be read, and every other queue's are `tags`.
async fn aws_in_trouble(effects: Effects, tags: Value, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let Some(operation) = request.headers().get("x-amz-target").cloned() else { return aws(effects, request).await };
    let params: Value = serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
    let (status, answer) = match operation.to_str().unwrap() {
        "AmazonSQS.GetQueueUrl" => (200, json!({"QueueUrl": url(params["QueueName"].as_str().unwrap())})),
        "AmazonSQS.GetQueueAttributes" => (200, json!({"Attributes": {"CreatedTimestamp": "1"}})),
        "AmazonSQS.ListQueueTags" if params["QueueUrl"] == url("unread") => (500, json!({})),
        "AmazonSQS.ListQueueTags" => (200, json!({"Tags": tags})),
        other => {
            *effects.lock().entry(other.into()).or_default() += 1;
            (200, json!({}))
        }
    };
    Response::builder().status(status).body(answer.to_string().into()).unwrap()
}

#[tokio::test]
async fn a_call_approved_without_one_fact_is_not_released_on_old_answers_for_the_others() {
    for gets_protected in [true, false] {
        let (effects, is_protected) = (Effects::default(), Arc::new(AtomicBool::new(false)));
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream = format!("http://{}", socket.local_addr().unwrap());
        let (counted, marked) = (effects.clone(), is_protected.clone());
        tokio::spawn(listen(socket, None, 100, std::future::pending(), move |request, _| {
            let tags = if marked.load(Ordering::Relaxed) { json!({"countersign": "protect"}) } else { json!({}) };
            aws_in_trouble(counted.clone(), tags, request)
        }));
        let running = Running::start(&Disk::default(), &upstream).await;
        let key = running.access().issue_key(("agent".parse().unwrap(), None), Lease::Permanent, None).await.unwrap();
        let arn = |queue| format!("arn:aws:sqs:us-east-1:111122223333:{queue}");
        let params = json!({"SourceArn": arn("read"), "DestinationArn": arn("unread")});

        running.send(&key, "StartMessageMoveTask", &params, "held").await;
        running.clock.advance(SignedDuration::from_mins(5));
        let card = running.cards(State::HeldForReview).pop().unwrap();
        let consent = Consent { digest: card.digest, confirm: card.confirm, ..Consent::default() };
        assert!(running.access().approve(card.id, consent).await.is_ok());

        is_protected.store(gets_protected, Ordering::Relaxed);
        running.send(&key, "StartMessageMoveTask", &params, "repeat").await;
        let sent = effects.lock().get("AmazonSQS.StartMessageMoveTask").copied();
        assert_eq!(sent, (!gets_protected).then_some(1));
        running.gateway.upkeep.shut_down().await;
    }
}

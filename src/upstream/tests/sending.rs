use super::*;
use crate::identity::fixtures::{self, Form, Pieces};
use crate::identity::{AuthError, Claim, Reading, RequestBody, Secret};
use crate::value::json;

fn put_object() -> Call {
    let params = json!({"Bucket": "bucket", "Key": "a b/+@%2F"});
    call("s3:PutObject", "us-east-1", params)
}

fn create_queue() -> Call {
    call("sqs:CreateQueue", "us-east-1", json!({"QueueName": "q"}))
}

#[tokio::test]
async fn calls_share_a_connection_until_the_server_closes_it() {
    let mut server = Server::fixed().await;
    let upstream = server.upstream().await;
    server.answers(200, &[], "");
    server.answers(200, &[("transfer-encoding", "chunked")], "chunked");
    server.answers(200, &[("connection", "close")], "last");
    for expected in ["", "chunked", "last", "done", "done"] {
        let response = send(&upstream, &create_queue(), None).await.unwrap();
        assert_eq!(response.body(), expected);
        assert!(
            !response.headers().contains_key("connection") && !response.headers().contains_key("transfer-encoding")
        );
    }
    assert_eq!(server.all().iter().map(|seen| seen.connection).collect::<Vec<_>>(), [0, 0, 0, 1, 1]);
}

#[tokio::test]
async fn a_request_that_got_no_answer_is_possibly_sent_and_is_not_repeated() {
    let mut server = Server::fixed().await;
    let upstream = server.upstream().await;
    for on_a_pooled_connection in [false, true] {
        if on_a_pooled_connection {
            send(&upstream, &create_queue(), None).await.unwrap();
            server.next().await;
        }
        server.will(Step::HangUp);
        assert!(matches!(send(&upstream, &create_queue(), None).await, Err(SendError::PossiblySent(_))));
        assert_eq!(server.all().len(), 1);
    }
}

#[tokio::test]
async fn a_refused_connection_or_an_untrusted_certificate_is_unsent() {
    // Bound and not listening, so that no other test can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (mut server, stranger) = (Server::aws().await, Server::aws().await);
    for settings in [
        Settings { account: at(&format!("http://{}", closed.local_addr().unwrap())), ..server.settings.clone() },
        Settings { ca_bundle: stranger.settings.ca_bundle.clone(), ..server.settings.clone() },
    ] {
        let upstream = Upstream::new(settings).await.unwrap();
        assert!(matches!(send(&upstream, &create_queue(), None).await, Err(SendError::Unsent(_))));
    }
    assert!(server.all().is_empty());
}

#[tokio::test]
async fn every_upload_form_arrives_whole_with_its_checksums() {
    let mut server = Server::fixed().await;
    let upstream = server.upstream().await;
    let large: Vec<u8> = (0..2_200_000_u32).map(|index| (index % 251) as u8).collect();
    for (form, content) in Form::ALL.into_iter().flat_map(|form| [(form, &large[..]), (form, b"x"), (form, b"")]) {
        let (parts, framed) = fixtures::put(form, content, 70_000);
        send(&upstream, &put_object(), Some(fixtures::upload(&parts, Pieces::of(&framed, 5000)).await)).await.unwrap();

        let seen = server.next().await;
        seen.assert_signed("ASIASESSION", "us-east-1", "s3");
        assert_eq!(seen.head.uri, "/bucket/a%20b/%2B%40%252F");
        assert_eq!(seen.header("content-md5"), "bWQ1");
        let body = seen.body.clone().unwrap();
        assert_eq!(seen.header("x-amz-content-sha256"), parts.headers["x-amz-content-sha256"]);
        if matches!(form, Form::Hashed | Form::Unsigned) {
            assert_eq!(seen.header("content-length"), content.len().to_string());
        } else {
            assert_eq!(seen.header("content-encoding"), "gzip,aws-chunked");
            let first_size = body.split(|byte| b";\r".contains(byte)).next().unwrap();
            let first_size = usize::from_str_radix(str::from_utf8(first_size).unwrap(), 16).unwrap();
            assert!(first_size >= content.len().min(8 << 10), "{form:?}");
        }
        let (secret, now) = (Secret::new(SECRET), server.settings.clock.now());
        let claim = Claim::parse(&seen.head, &[]).unwrap();
        let (_, read) = claim.verify(Full::new(body), &secret, Reading::buffer(usize::MAX), now).await.unwrap();
        assert!(matches!(read, RequestBody::Buffered(read) if read == content), "{form:?}");
    }
}

#[tokio::test]
async fn only_s3_is_sent_chunks() {
    let mut server = Server::fixed().await;
    let upstream = server.upstream().await;
    let archive = call("glacier:UploadArchive", "us-east-1", json!({"accountId": "-", "vaultName": "v"}));
    for form in Form::ALL {
        let (parts, framed) = fixtures::put(form, b"content", 3);
        send(&upstream, &archive, Some(fixtures::upload(&parts, Pieces::of(&framed, 5)).await)).await.unwrap();
        let seen = server.next().await;
        assert_eq!((seen.body.as_deref(), seen.header("content-encoding")), (Some(&b"content"[..]), "gzip"));
    }
}

#[tokio::test]
async fn an_upload_that_fails_its_check_is_never_completed() {
    let mut server = Server::fixed().await;
    let upstream = server.upstream().await;
    for (form, error) in [
        (Form::Hashed, AuthError::WrongHash),
        (Form::SignedChunks, AuthError::Mismatch),
        (Form::UnsignedTrailer, AuthError::WrongChecksum),
    ] {
        let (parts, mut framed) = fixtures::put(form, &[b'#'; 30_000], 10_000);
        *framed.iter_mut().rfind(|byte| **byte == b'#').unwrap() = b'!';
        let upload = fixtures::upload(&parts, Pieces::of(&framed, 1000)).await;
        assert_eq!(send(&upstream, &put_object(), Some(upload)).await.err(), Some(SendError::Upload(error)));
    }
    // An empty body is complete as soon as its headers are.
    let emptied = fixtures::upload(&fixtures::put(Form::Hashed, b"content", 1).0, Pieces::of(b"", 1)).await;
    assert_eq!(
        send(&upstream, &put_object(), Some(emptied)).await.err(),
        Some(SendError::Upload(AuthError::WrongHash))
    );

    send(&upstream, &create_queue(), None).await.unwrap();
    assert_eq!(server.all().iter().filter(|seen| seen.body.is_some()).count(), 1);
}

#[tokio::test]
async fn a_broken_upload_is_unsent_only_if_its_last_block_never_went() {
    let server = Server::fixed().await;
    let upstream = server.upstream().await;
    let (parts, framed) = fixtures::put(Form::Unsigned, &[7; 3000], 1);

    server.will(Step::HangUpUnread);
    let unfinished = fixtures::upload(&parts, Pieces { stalls: true, ..Pieces::of(&framed, 1000) }).await;
    assert!(matches!(send(&upstream, &put_object(), Some(unfinished)).await, Err(SendError::Unsent(_))));

    server.will(Step::HangUp);
    let finished = fixtures::upload(&parts, Pieces::of(&framed, 1000)).await;
    assert!(matches!(send(&upstream, &put_object(), Some(finished)).await, Err(SendError::PossiblySent(_))));
}

#[tokio::test]
async fn a_buffered_body_gets_back_the_checksum_that_was_its_trailer() {
    let mut server = Server::fixed().await;
    let upstream = server.upstream().await;
    let call = put_object();
    let mut outgoing = wire::encode(call.op, &call.params).unwrap();
    outgoing.headers.clear();
    outgoing.headers.insert("x-amz-sdk-checksum-algorithm", "CRC32".parse().unwrap());
    outgoing.body = "content".into();
    crate::upstream::send(released(&identity(&upstream), &call, outgoing, None)).await.unwrap();
    assert_eq!(server.next().await.header("x-amz-checksum-crc32"), fixtures::crc32(b"content"));
}

#[tokio::test]
async fn a_large_upload_follows_a_redirect_that_comes_in_place_of_continue() {
    let mut server = Server::aws().await;
    let upstream = server.upstream().await;
    let location = "https://bucket.s3.us-east-1.amazonaws.com/a%20b/%2B%40%252F";
    server.will(Step::AnswerUnread(
        Response::builder().status(307).header("location", location).body("".into()).unwrap(),
    ));
    let (parts, framed) = fixtures::put(Form::Hashed, &vec![7; 2 << 20], 1);
    let upload = fixtures::upload(&parts, Pieces::of(&framed, 50_000)).await;
    assert_eq!(send(&upstream, &put_object(), Some(upload)).await.unwrap().status(), 200);
    let bodies: Vec<_> = server.all().into_iter().map(|seen| seen.body.map(|body| body.len())).collect();
    assert_eq!(bodies, [None, Some(2 << 20)]);
}

use super::*;
use crate::value::json;
use crate::wire::Params;

fn get_object() -> Call {
    call("s3:GetObject", "us-east-1", json!({"Bucket": "bucket", "Key": "k"}))
}

fn endpoints(address: &str) -> String {
    json!({"Endpoints": [{"Address": address, "CachePeriodInMinutes": 60}]}).to_string()
}

#[tokio::test]
async fn a_call_goes_where_the_endpoint_rules_say_and_is_signed_for_there() {
    let (mut aws, mut fixed) = (Server::aws().await, Server::fixed().await);
    let function = json!({"FunctionName": "arn:aws:lambda:us-east-1:111122223333:function:f", "Qualifier": "a b"});
    let function_path =
        "/2015-03-31/functions/arn%3Aaws%3Alambda%3Aus-east-1%3A111122223333%3Afunction%3Af?Qualifier=a%20b";
    let bucket = "bucket.s3.us-east-1.amazonaws.com";
    for (call, service, host, path, fixed_path) in [
        (call("iam:ListRoles", "us-west-2", json!({})), "iam", "iam.amazonaws.com", "/", "/"),
        (
            call("lambda:GetFunction", "us-east-1", function),
            "lambda",
            "lambda.us-east-1.amazonaws.com",
            function_path,
            function_path,
        ),
        (get_object(), "s3", bucket, "/k", "/bucket/k"),
        (
            call("s3:GetBucketTagging", "us-east-1", json!({"Bucket": "bucket"})),
            "s3",
            bucket,
            "/?tagging=",
            "/bucket?tagging=",
        ),
    ] {
        for server in [&mut aws, &mut fixed] {
            send(&server.upstream().await, &call, None).await.unwrap();
            let seen = server.next().await;
            seen.assert_signed("ASIASESSION", "us-east-1", service);
            match &server.settings.account.upstream {
                Some(url) => assert_eq!(format!("http://{}", seen.url()), format!("{url}{fixed_path}")),
                None => assert_eq!(seen.url(), format!("{host}{path}")),
            }
        }
    }
    let upstream = aws.upstream().await;
    let nowhere = prepare(&upstream, &identity(&upstream), &call("sqs:ListQueues", "s3", json!({}))).await;
    assert!(nowhere.err().unwrap().is_agents_fault());
}

#[tokio::test]
async fn only_s3s_own_redirect_is_followed_and_no_client_sees_a_location() {
    let mut server = Server::aws().await;
    let upstream = server.upstream().await;
    server.answers(307, &[("location", "https://bucket.s3-eu-west-1.amazonaws.com/k")], "");
    assert_eq!(send(&upstream, &get_object(), None).await.unwrap().body(), "done");
    let followed = server.all().pop().unwrap();
    assert_eq!(followed.url(), "bucket.s3-eu-west-1.amazonaws.com/k");
    followed.assert_signed("ASIASESSION", "us-east-1", "s3");

    for (status, location) in [
        (301, "https://bucket.s3-eu-west-1.amazonaws.com/k"),
        (307, "http://bucket.s3-eu-west-1.amazonaws.com/k"),
        (307, "https://bucket.s3-eu-west-1.amazonaws.com/other"),
        (307, "https://bucket.s3-eu-west-1.amazonaws.com:8443/k"),
        (307, "https://bucket.s3.amazonaws.com.example.test/k"),
        (307, "https://s3.execute-api.us-east-1.amazonaws.com/k"),
        (307, "https://bucket.s3.cn-north-1.amazonaws.com.cn/k"),
    ] {
        server.answers(status, &[("location", location), ("x-amz-bucket-region", "eu-west-1")], "");
        let response = send(&upstream, &get_object(), None).await.unwrap();
        assert_eq!((response.status().as_u16(), response.headers().get("location")), (status, None), "{location}");
        assert_eq!(response.headers()["x-amz-bucket-region"], "eu-west-1");
        assert_eq!(server.all().len(), 1);
    }
    server.answers(201, &[("location", "/bucket")], "");
    assert_eq!(send(&upstream, &get_object(), None).await.unwrap().headers()["location"], "/bucket");
}

#[tokio::test]
async fn an_endpoint_is_discovered_once_and_only_at_aws() {
    let mut server = Server::aws().await;
    let upstream = server.upstream().await;
    let list = call("timestream-query:ListScheduledQueries", "us-east-1", json!({}));
    server.answers(200, &[], endpoints("example.test"));
    assert!(prepare(&upstream, &identity(&upstream), &list).await.is_err());
    server.answers(200, &[], endpoints("query-cell2.timestream.us-east-1.amazonaws.com"));
    send(&upstream, &list, None).await.unwrap();
    send(&upstream, &list, None).await.unwrap();
    let hosts: Vec<_> =
        server.all().iter().map(|seen| seen.url().replace(".timestream.us-east-1.amazonaws.com/", "")).collect();
    assert_eq!(hosts, ["query", "query", "query-cell2", "query-cell2"]);
}

#[tokio::test]
async fn a_lookup_reads_follows_a_bucket_home_and_never_changes() {
    let mut server = Server::aws().await;
    let upstream = server.upstream().await;
    let look_up =
        async |call: Call| upstream.look_up(&identity(&upstream), None, call.op, &call.region, call.params).await;
    let tagging = || call("s3:GetBucketTagging", "us-east-1", json!({"Bucket": "bucket"}));

    server.answers(301, &[("x-amz-bucket-region", "eu-west-1")], "");
    server.answers(200, &[], "<Tagging><TagSet><Tag><Key>k</Key><Value>v</Value></Tag></TagSet></Tagging>");
    assert_eq!(Value::from(look_up(tagging()).await.unwrap()), json!({"TagSet": [{"Key": "k", "Value": "v"}]}));
    server.all().pop().unwrap().assert_signed("ASIASESSION", "eu-west-1", "s3");

    server.answers(404, &[], "<Error><Code>NoSuchTagSet</Code></Error>");
    assert!(matches!(look_up(tagging()).await, Err(LookUpError::Aws(error)) if error.code == "NoSuchTagSet"));
    server.answers(200, &[], " ".repeat(17 << 20));
    assert!(matches!(look_up(tagging()).await, Err(LookUpError::Unfit(cause)) if cause.contains("limit")));
    server.all();

    let delete = json!({"Statement": "DELETE FROM t WHERE id = 1"});
    for change in [
        call("s3:DeleteBucket", "us-east-1", json!({"Bucket": "bucket"})),
        call("dynamodb:ExecuteStatement", "us-east-1", delete),
    ] {
        let refused: Result<Params, _> = look_up(change).await;
        assert!(refused.unwrap_err().to_string().contains("is a change"));
    }
    assert!(server.all().is_empty());
}

#[tokio::test]
async fn bad_settings_stop_the_start() {
    let good = Server::fixed().await.settings;
    let good = Settings { ca_bundle: None, ..good };
    for (settings, words) in [
        (Settings { account: at("localhost:4566"), ..good.clone() }, "upstream must"),
        (Settings { account: at("http://user@localhost"), ..good.clone() }, "upstream must"),
        (
            Settings { account: Account { role: Some("gateway".into()), ..Account::default() }, ..good.clone() },
            "role must",
        ),
        (Settings { ca_bundle: Some("Cargo.toml".into()), ..good.clone() }, "Cargo.toml"),
        (Settings { keys: Some(keys("CSGNAGENT")), ..good.clone() }, "agent's"),
    ] {
        let message = Upstream::new(settings).await.err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn the_gateways_own_lookups_take_no_dot_segment_to_a_server_that_is_not_aws() {
    let mut server = Server::fixed().await;
    let upstream = server.upstream().await;
    let Call { op, region, params, .. } =
        call("s3:HeadObject", "us-east-1", json!({"Bucket": "bucket", "Key": "a/../b"}));
    let error = upstream.look_up(&identity(&upstream), None, op, &region, params).await.unwrap_err();
    assert!(error.to_string().contains("may shorten"), "{error}");
    assert!(server.all().is_empty());
}

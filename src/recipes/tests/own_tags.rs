//! What a run of uploads may take from a listing.

use jiff::SignedDuration;

use super::*;
use crate::facts::Mark;
use crate::recipes::conditions;

fn put(key: &str) -> Call {
    call("s3:PutObject", json!({"Bucket": "b", "Key": key}))
}

/// Every object whose name has `keep` in it is protected, whatever the listing says.
fn bucket(listing: Value) -> Aws {
    Aws::new(move |op, params| match op {
        "ListObjectsV2" => listing.clone(),
        "GetObjectTagging" if params["Key"].as_str().unwrap().contains("keep") => json!({"TagSet": protect()}),
        "GetObjectTagging" => json!("NoSuchKey"),
        _ => json!({}),
    })
}

async fn after_a_burst(aws: &Aws, clock: &Clock) -> Gatherer {
    let gatherer = Gatherer::new(clock.clone());
    for number in 0..200 {
        let upload = put(&format!("site/{number}"));
        gatherer.gather(aws, SCOPE, &upload, Freshness::Recent).await;
        gatherer.forget(&upload);
    }
    gatherer
}

async fn finds_protection(gatherer: &Gatherer, aws: &Aws, call: &Call) -> bool {
    gatherer.gather(aws, SCOPE, call, Freshness::Recent).await.acts_on(Mark::Protected) == Some(true)
}

#[tokio::test]
async fn new_names_take_no_lookup_of_their_own() {
    let aws = bucket(json!({"IsTruncated": false}));
    after_a_burst(&aws, &Clock::default()).await;
    assert_eq!(aws.count_of("GetObjectTagging"), 16);
}

#[tokio::test]
async fn a_listing_starts_at_the_latest_uploads_and_vouches_for_no_name_before_them() {
    let (aws, clock) = (bucket(json!({"IsTruncated": false})), Clock::default());
    let gatherer = Gatherer::new(clock.clone());
    for number in 100..200 {
        clock.advance(SignedDuration::from_millis(20));
        gatherer.gather(&aws, SCOPE, &put(&format!("site/{number}")), Freshness::Recent).await;
    }
    gatherer.gather(&aws, SCOPE, &put("site/0"), Freshness::Recent).await;
    let asked = aws.asked.lock();
    let starts = asked.iter().filter(|(op, ..)| op == "ListObjectsV2").map(|(.., params)| &params["StartAfter"]);
    assert_eq!(Vec::from_iter(starts), [&json!("site/10"), &json!("site/13"), &json!("site")]);
}

#[tokio::test]
async fn a_listing_vouches_only_for_names_that_it_would_have_shown() {
    for (listing, key) in [
        (json!({"IsTruncated": false, "Contents": [{"Key": "site/keep"}]}), "site/keep"),
        (json!({"IsTruncated": true, "Contents": [{"Key": "site/a"}]}), "site/keep"),
        (json!({"IsTruncated": false}), "site/keep\r"),
        (json!({}), "site/keep"),
        (json!("AccessDenied"), "site/keep"),
    ] {
        let aws = bucket(listing.clone());
        let gatherer = after_a_burst(&aws, &Clock::default()).await;
        assert!(finds_protection(&gatherer, &aws, &put(key)).await, "{listing}");
    }
}

#[tokio::test]
async fn a_listing_serves_no_delete_and_outlasts_neither_a_pause_nor_a_new_tag() {
    let (aws, clock) = (bucket(json!({"IsTruncated": false})), Clock::default());
    let keep = json!({"Bucket": "b", "Key": "site/keep"});
    let gatherer = after_a_burst(&aws, &clock).await;
    assert!(finds_protection(&gatherer, &aws, &call("s3:DeleteObject", keep.clone())).await);
    clock.advance(SignedDuration::from_secs(2));
    assert!(finds_protection(&gatherer, &aws, &put("site/keep")).await);

    let tagged_upload = json!({"Bucket": "b", "Key": "site/keep", "Tagging": "countersign=protect"});
    for change in [call("s3:PutObjectTagging", keep), call("s3:PutObject", tagged_upload)] {
        let gatherer = after_a_burst(&aws, &clock).await;
        gatherer.forget(&change);
        assert!(finds_protection(&gatherer, &aws, &put("site/keep")).await);
    }
}

async fn conditions_of(gatherer: &Gatherer, aws: &Aws, call: &Call) -> Value {
    conditions(call, &gatherer.gather(aws, SCOPE, call, Freshness::Recent).await, ACCOUNT).into()
}

#[tokio::test]
async fn an_upload_that_rests_on_a_listing_is_sent_only_if_its_name_is_still_free() {
    let aws = bucket(json!({"IsTruncated": false}));
    let gatherer = after_a_burst(&aws, &Clock::default()).await;
    assert_eq!(conditions_of(&gatherer, &aws, &put("site/keep")).await, json!({"IfNoneMatch": "*"}));
    // The agent's own condition leaves no room for that one.
    let matching = call("s3:PutObject", json!({"Bucket": "b", "Key": "site/keep2", "IfMatch": "e"}));
    assert!(finds_protection(&gatherer, &aws, &matching).await);
}

#[tokio::test]
async fn a_name_that_was_just_written_is_read_each_time_and_may_be_overwritten() {
    let aws = bucket(json!({"IsTruncated": false}));
    let gatherer = after_a_burst(&aws, &Clock::default()).await;
    gatherer.forget(&put("site/slow"));
    let before = aws.count_of("GetObjectTagging");
    for key in ["site/199", "site/199", "site/slow"] {
        assert_eq!(conditions_of(&gatherer, &aws, &put(key)).await, json!({}), "{key}");
    }
    assert_eq!(aws.count_of("GetObjectTagging"), before + 3);
}

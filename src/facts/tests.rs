use std::sync::Arc;

use super::*;

/// Objects that take turns at having one set of tags, another, and none.
fn objects(count: usize) -> Facts {
    let object = |at: usize| {
        let tags = ["first", "second"].get(at % 3).map(|value| ("team".to_owned(), (*value).to_owned()));
        let fact = Fact::Found(Resource { tags: Arc::new(tags.into_iter().collect()), ..Resource::default() });
        Target {
            kind: "s3:object".into(),
            name: format!("b/{at}"),
            arn: String::new(),
            role: Role::Subject,
            fact,
            tier: None,
            created: None,
            production: false,
        }
    };
    Facts { targets: (0..count).map(object).collect(), ..Facts::default() }
}

#[test]
fn only_a_long_list_writes_its_tags_once_and_both_read_back() {
    for (count, written, referring) in [(25, 17, 0), (26, 2, 16)] {
        let text = serde_json::to_string(&objects(count)).unwrap();
        assert_eq!((text.matches("team").count(), text.matches("tags_of").count()), (written, referring));
        assert_eq!(serde_json::from_str::<Facts>(&text).unwrap(), objects(count));
    }
}

#[test]
fn a_reference_to_no_tags_is_an_error_and_not_a_target_without_them() {
    let text = serde_json::to_string(&objects(26)).unwrap();
    assert!(serde_json::from_str::<Facts>(&text.replace(r#""tags_of":1"#, r#""tags_of":25"#)).is_err());
}

#[test]
fn another_total_is_a_change_and_other_wording_is_not() {
    let costing = |cents, gap: Option<&str>| {
        let gaps = gap.into_iter().map(Into::into).collect();
        let cost = Estimate { lines: vec![("volume".into(), cents)], gaps, unchanged: 0 };
        Facts { cost: Some(cost), ..Facts::default() }
    };
    let changed = |how: &str| Comparison::Changed(format!("its estimated cost has changed from {how}"));
    let (known, unknown) = (costing(5008, None), costing(0, Some("no answer")));
    assert_eq!(known.compare(&known), Comparison::Same);
    assert_eq!(costing(5009, None).compare(&known), changed("$50.08 a month to $50.09 a month"));
    assert_eq!(unknown.compare(&known), changed("$50.08 a month to not known"));
    assert_eq!(known.compare(&costing(5008, Some("x"))), changed("at least $50.08 a month to $50.08 a month"));
    assert_eq!(unknown.compare(&costing(0, Some("throttled"))), Comparison::Same);
    assert_eq!(unknown.compare_readable(&known), Comparison::Same);
}

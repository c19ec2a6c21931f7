use proptest::prelude::*;

use super::{Map, Value};

#[test]
fn a_value_takes_four_words() {
    assert_eq!(size_of::<Value>(), 32);
}

#[test]
fn json_is_read_and_written_as_serde_json_does() {
    let text = r#"{"z": [1, -2, 1.50, 1e300, 18446744073709551615, null, true], "a": {"\u00e9\n": ""}, "z": [{}]}"#;
    for text in [text, &text.replacen('z', "y", 1)] {
        let (ours, theirs): (Value, serde_json::Value) = (serde_json::from_str(text).unwrap(), text.parse().unwrap());
        assert_eq!(ours.to_string(), theirs.to_string());
        assert_eq!(ours, Value::from(theirs));
    }
}

proptest! {
    /// Enough names to cross from the vector to the hash table.
    #[test]
    fn a_map_behaves_as_serde_jsons_at_any_size(steps in prop::collection::vec((0..5, 0..40_u8, 0..9_i32), 0..120)) {
        let (mut ours, mut theirs) = (Map::new(), serde_json::Map::new());
        for (step, key, number) in steps {
            let key = key.to_string();
            let (got, expected) = match step {
                0 => (ours.remove(&key), theirs.remove(&key)),
                1 => (
                    Some(ours.get_or_insert(&key, number.into()).clone()),
                    Some(theirs.entry(key).or_insert(number.into()).clone()),
                ),
                _ => (ours.insert(key.clone(), number.into()), theirs.insert(key, number.into())),
            };
            prop_assert_eq!(got, expected.map(Value::from));
        }
        prop_assert_eq!(serde_json::to_string(&ours).unwrap(), serde_json::to_string(&theirs).unwrap());
        let mut reversed: Map = Vec::from_iter(ours.clone()).into_iter().rev().collect();
        prop_assert_eq!(&reversed, &ours);
        reversed.insert("0".into(), Value::Null);
        prop_assert_ne!(reversed, ours);
    }
}

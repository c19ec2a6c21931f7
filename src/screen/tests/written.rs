use super::*;

fn variables(screen: &Screen, viewer: Viewer, function: &str, variables: Value) -> Value {
    let body = json!({"Functions": [{"FunctionName": function, "Environment": {"Variables": variables}}]});
    let mut response = Response::new(Bytes::from(body.to_string()));
    screen.answer(viewer, &call("lambda:ListFunctions", json!({})), Protocol::RestJson, &mut response).unwrap();
    serde_json::from_slice::<Value>(response.body()).unwrap()["Functions"][0]["Environment"]["Variables"].clone()
}

fn write(screen: &Screen, variables: Value) {
    let params =
        json!({"FunctionName": "arn:aws:lambda:us-east-1:1:function:f", "Environment": {"Variables": variables}});
    let write = call("lambda:UpdateFunctionConfiguration", params);
    screen.note_written(AGENT, &write, &write.params);
}

#[test]
fn a_value_is_shown_only_to_its_writer_in_its_field_and_resource() {
    let screen = Screen::new(&Vault::new(&[7; 32])).unwrap();
    let own = json!({"DB_PASSWORD": "hunter2", "GREETING": "hello", "DB_HOST": "mysql://a:b@c"});
    write(&screen, own.clone());
    assert_eq!(variables(&screen, AGENT, "f", own.clone()), own);
    for seen in [
        variables(&screen, Viewer { agent: "other", ..AGENT }, "f", own.clone()),
        variables(&screen, Viewer { account: "444455556666", ..AGENT }, "f", own.clone()),
        variables(&screen, AGENT, "g", own),
        variables(&screen, AGENT, "f", json!({"OTHER_PASSWORD": "hunter2", "DB_PASSWORD": "rotated"})),
    ] {
        assert!(seen.as_object().unwrap().values().all(is_marker), "{seen}");
    }
}

#[test]
fn only_the_latest_values_are_remembered() {
    let screen = Screen::new(&Vault::new(&[7; 32])).unwrap();
    let numbered = |number: usize| json!({"GREETING": format!("hello {number}")});
    (0..=4096).for_each(|number| write(&screen, numbered(number)));
    assert!(is_marker(&variables(&screen, AGENT, "f", numbered(0))["GREETING"]));
    assert_eq!(variables(&screen, AGENT, "f", numbered(1)), numbered(1));
}

use http::HeaderMap;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::screen::names::Telling;

const SECRET: &str = "k3J9xQ7vLm2Zp8Rt";

/// `@` stands for the secret.
const NAMED: &[&str] = &[
    r#"{"Environment": [{"Name": "DB_PASSWORD", "Value": "@"}, {"Name": "STAGE", "Value": "blue42xyz"}]}"#,
    r#"[{"value": "@", "type": "PLAINTEXT", "name": "apiKey"}]"#,
    r#"{"Parameters": {"DbPassword": {"Type": "String", "Default": "@"}, "Size": {"Default": "large"}}}"#,
    r#"{"Parameters": {"Seed": {"Default": "@", "NoEcho": true}}}"#,
    r#"{"a": {"token": "@", "private_key": ["@"], "SECRET_KEY_BASE": "@", "TOKEN_GITHUB": "@", "API key": "@"}}"#,
    "2027-01-01 INFO got {'Key': 'db_password', 'Value': '@'} from the queue",
    r#"body="{\"Name\":\"token\",\"Value\":\"@\"}" status=200"#,
    "Parameters:\n  DbPassword:\n    Type: String\n    Default: @\n  Size:\n    Default: large\n",
    "Environment:\n- Name: DB_PASSWORD\n  Value: '@' # old\n- Value: other1value\n  Name: STAGE\n",
    "env:\n  - value: \"@\"\n    name: API_TOKEN\n  - { Name: SIGNING_KEY, Value: @ }\n",
    "tls:\n  private_key: |\n    @\n  port: 443\n",
    "Input: '{\"Name\": \"PASSWORD\", \"Value\": \"@\"}'\n",
    "<property><name>db.password</name><value>@</value></property><password>@</password>",
    "https://hooks.example.com/in?apiKey=@&v=2 https://h/?token=@ https://h/?a=1&key=@",
    "https://h/?key=@&sig=@&code=@ GET /in?key=@",
    r#"{"command": ["app", "--db-password", "@", "--token", "--name", "other1value"]}"#,
    "mysql --password @ --host other1value && tool --api-key '@'",
    r#"{"secrets": {"db": "@", "kmsKeyId": "other1value"}, "credentials": {"user": "app", "key": "@"}}"#,
    r#"{"credentials": {"M": {"key": {"S": "@"}, "roleName": {"S": "other1value"}}}}"#,
    "env:\n- name : DB_PASSWORD\n  value : @\n",
    r#"{"db_pw": "@"}"#,
    r#"{"PIN": "@"}"#,
    r#"{"pin": "@", "pinned": "other1value"}"#,
    r#"{"vault_client_token": "@", "clientToken": "other1value"}"#,
    "a:\n  password:\n    @\n  token: &shared @\n  secret: !!str @\n  api_key:\nother1value\n",
    r#"<add key="DbPassword" value="@"/><add key='Stage' value='other1value' />"#,
    "<password><![CDATA[@]]></password>",
    "https://events.pagerduty.com/integration/@",
    "def f():\n    password = \"@\"\n    return os.environ['X']\nexport DB_PASSWORD=@\n",
];

fn masked(text: &str) -> String {
    SCREEN.mask_text(text, |_| "@".to_owned()).into_owned()
}

#[test]
fn a_name_tells_of_a_secret_at_any_depth_of_strings_within_strings() {
    for text in NAMED {
        let mut expected = (*text).to_owned();
        for _ in 0..4 {
            assert_eq!(masked(&expected.replace('@', SECRET)), expected);
            expected = json!({"Input": expected, "n": 1}).to_string();
        }
    }
}

#[test]
fn code_references_and_plain_values_are_left_alone() {
    for text in [
        "def handler(event, context):\n    password = event.get(\"pw\")\n    token = event['token']\n",
        "def f(password: str, token: Optional[str] = None):\n    secret = supplied\n    connect(password=password)\n",
        "const password = process.env.DB_PASSWORD;\nconst apiKey = await getKey();\nf({ token: result.Token, password: typedIn });",
        "if (password == expected) url = \"?password=\" + typed + \"&x\"",
        "password = var.db_password\nsecret = aws_secretsmanager_secret.db.arn",
        r#"{"Name": "DB_PASSWORD", "Value": {"Ref": "Password"}, "ValueFrom": "arn:aws:ssm:us-east-1:1:parameter/p"}"#,
        "- Name: DB_PASSWORD\n  Value: !Ref Password\n- { Name: TOKEN, Value: !Ref Token }\n",
        r#"{"token.$": "$.token", "password": "{% $p %}", "max_tokens": "4096", "TOKEN_TTL": "3600s", "use_token": "true"}"#,
        r#"{"SecretId": "prod1/db", "TokenUrl": "https://h/oauth2/token", "taskToken": "abc123abc123", "secret": null}"#,
        r#"{"method.response.header.Access-Control-Allow-Credentials": "'true'", "Pass": "Question"}"#,
        r#"{"token": [1, 2], "password": "$(cat file)", "secret": "{{ vault.db }}"}"#,
        "Give the --password option, or read https://h/?key=reports-2026-12-31.csv",
        r#"{"Credentials": {"Fn::ImportValue": "stack1-role"}, "Secrets": [{"Name": "db", "ValueFrom": "prod1-db"}]}"#,
        "SyntaxError: Unexpected token: identifier\nPWD=/home/app",
        "Package: *\nPin: origin packages.example.org\nPin-Priority: 900\nPin: release a=stable, c=main\nPin: version 1.2.*",
        "relay:\n  pin: 14\nled:\n  pin: GPIO2\non pin=GPIO17 {\"GPIO pin\": 17}",
        "Invalid connection string: missing host. GET /app?key=reports, with clientToken=abc123abc123",
        "client(key=\"reports\")",
        "Pin: origin \"deb.example.org\"\nPin-Priority: 9\nPin: release o=Debian,a=stable\n",
        "open /etc/ssl/private/key.pem: permission denied\ncat: /run/secrets/server.key: Permission denied",
        "Get \"https://h.example/api/key\": context deadline exceeded. GET /api/key: Unauthorized",
        "[ERROR] Connection string: invalid format, and token bypass: skipped",
    ] {
        for text in [text.to_owned(), json!({"ZipFile": text}).to_string()] {
            assert_eq!(masked(&text), text);
        }
    }
}

#[test]
fn a_value_need_not_look_random_where_its_name_leaves_no_doubt() {
    for (expected, value) in [
        ("User PIN: @", "482913"),
        ("user: bob\nadmin pin: \"@\"\n", "4829"),
        ("SIM PIN: @", "hunterhunter"),
        ("the API key: @ works", "hunterhunter"),
        ("read /prod/api/key=@", "hunterhunter"),
        ("read /prod/api/key: @", "hunterHUNTER"),
        ("Using connection string: @", "sa/hunter@db/x"),
        ("DB_PASSWORD=@", "version"),
        (r#"{"password": "@"}"#, "version 9xK2mQ7vLp"),
        (r#"{"password": "@"}"#, "release a=9xK2mQ7vLp"),
    ] {
        assert_eq!(masked(&expected.replace('@', value)), expected);
    }
}

#[test]
fn a_screened_number_leaves_json_valid() {
    let text = json!({"password": 12345678, "inner": r#"{"password":12345678}"#}).to_string();
    assert_eq!(masked(&text), json!({"password": "@", "inner": r#"{"password":"@"}"#}).to_string());
}

#[test]
fn a_number_with_an_exponent_gets_quotes_too() {
    assert_eq!(masked(r#"{"password":1e9}"#), r#"{"password":"@"}"#);
}

#[test]
fn a_password_may_start_like_a_reference() {
    for start in ["$(", "{{", "{%", "#{"] {
        assert_eq!(masked(&format!(r#"{{"password": "{start}{SECRET}"}}"#)), r#"{"password": "@"}"#);
    }
}

#[test]
fn a_key_of_google_is_told_from_base64() {
    let key = format!("AIza{}", "Qw1e5".repeat(7));
    assert_eq!(masked(&format!("{key} {key} abc/{key}/abc")), format!("@ @ abc/{key}/abc"));
}

#[test]
fn tags_are_screened_in_every_protocol() -> Result<(), Box<dyn std::error::Error>> {
    let tags = seen_json("lambda:ListTags", json!({"Tags": {"db_password": SECRET, "team": SECRET}}));
    assert!(is_marker(&tags["Tags"]["db_password"]) && tags["Tags"]["team"] == SECRET);

    let xml = format!(
        "<Response><tagSet><item><value>{SECRET}</value><key>db_password</key></item>\
         <item><key>team</key><value>{SECRET}</value></item></tagSet></Response>"
    );
    let mut cbor = minicbor::Encoder::new(Vec::new());
    cbor.map(1)?.str("Tags")?.array(2)?.map(2)?.str("Key")?.str("db_password")?.str("Value")?.str(SECRET)?;
    cbor.begin_map()?.str("Key")?.str("team")?.str("Value")?.str(SECRET)?.end()?;
    for seen in [
        seen(&call("ec2:DescribeTags", json!({})), Protocol::Ec2, xml),
        seen(&call("cloudwatch:ListTagsForResource", json!({})), Protocol::Cbor, cbor.into_writer()),
    ] {
        assert!(is_marker(&seen["Tags"][0]["Value"]) && seen["Tags"][1]["Value"] == SECRET, "{seen}");
    }
    Ok(())
}

#[test]
fn what_comes_before_a_name_in_an_answer_does_not_change_what_it_hides() {
    for name in ["password", "DB_PASSWORD", "token", "pin", "pw", "Pin", "PW", "card-pin"] {
        let before = [json!({}), json!({"kind": name}), json!({"kind": [name, name]}), json!({"a": name, "b": name})];
        let named = [json!({name: SECRET}), json!({"Name": name, "Value": SECRET}), json!({name: {"S": SECRET}})];
        for (before, named) in before.iter().flat_map(|before| named.iter().map(move |named| (before, named))) {
            let body = format!(r#"{{"Item": {{"a": {before}, "b": {named}}}}}"#);
            let seen = screened(&call("dynamodb:GetItem", json!({})), Protocol::Json, body.clone());
            assert!(!String::from_utf8_lossy(seen.body()).contains(SECRET), "{body}");
        }
    }
}

#[test]
fn a_name_hides_its_value_by_itself_in_each_syntax() -> Result<(), minicbor::encode::Error<std::convert::Infallible>> {
    let separators = ["_", "-", ".", "/", ":", " ", "\\"];
    let last_words = ["password", "token", "pass", "pwd", "pin", "Pin", "PIN", "pw", "Pw", "PW"];
    let pairs = [
        ("api", "key"),
        ("/prod/API", "Key"),
        ("Connection", "String"),
        ("CONNECTION", "String"),
        ("secret_name", "prod"),
        ("vault", "clientToken"),
        ("Password for the main production database", "user"),
    ];
    let pairs = last_words.map(|word| ("db", word)).into_iter().chain(pairs);
    let joined = pairs.flat_map(|(first, last)| separators.map(|between| format!("{first}{between}{last}")));
    let odd = [
        "KeyVaultConnection String",
        "HKLM:\\token",
        "app\\routing:key",
        "secret_id (prod)",
        "secretId, prod",
        "secret_name;prod",
    ];
    for name in joined.chain(last_words.into_iter().chain(odd).map(str::to_owned)) {
        let tags = json!({"Tags": [{"Key": &name, "Value": SECRET}]});
        let in_xml = |key: &str, value: &str| {
            let tag = format!("<item><key>{key}</key><value>{value}</value></item>");
            seen(
                &call("ec2:DescribeTags", json!({})),
                Protocol::Ec2,
                format!("<Response><tagSet>{tag}</tagSet></Response>"),
            )
        };
        let in_json = |body: String| seen(&call("dynamodb:ListTagsOfResource", json!({})), Protocol::Json, body);
        let mut cbor = minicbor::Encoder::new(Vec::new());
        cbor.map(1)?.str("Tags")?.array(1)?.map(2)?.str("Key")?.str(&name)?.str("Value")?.str(SECRET)?;
        let nested = json!({&name: SECRET}).to_string();
        let asked = SCREEN.mask_call(&call("dynamodb:TagResource", tags.clone()), |_| "masked".to_owned());
        for seen in [
            in_xml(&name, SECRET),
            in_xml("config", &nested.replace('"', "&quot;")),
            in_json(tags.to_string()),
            in_json(tags.to_string().replace('/', "\\/")),
            in_json(json!({"Tags": [{"Key": "config", "Value": nested}]}).to_string()),
            seen(&call("cloudwatch:ListTagsForResource", json!({})), Protocol::Cbor, cbor.into_writer()),
            asked.params.parse().unwrap().into(),
        ] {
            assert!(seen["Tags"][0]["Value"].as_str().is_some_and(|value| !value.contains(SECRET)), "{name}: {seen}");
        }
    }
    Ok(())
}

#[test]
fn a_name_hides_its_value_by_itself_in_a_document_within_a_string() {
    let with_spaces = ["Connection String", "API key"];
    let others = ["DB_PW", "pw", "db/pw", "pin", "/prod/api/key", "api#key", "app:key", "api\\key", "DB_PWD"];
    let shapes = [
        "env:\n  - name: %\n    value: @\n",
        "env:\r\n  - name: %\r\n    value: @\r\n",
        "env:\n  - value: @\n    name: %",
        "app:\n  host: db.example\n  %: @\n  port: 5\n",
        "%: @",
        "%=@",
        "started with %=@ and went on",
        "<property><name>%</name><value>@</value></property>",
    ];
    let of_one_word =
        ["<config><%>@</%></config>", "args:\n  - --%\n  - @\n", "{name: %, value: @}", "{value: @, name: %}"];
    let texts = shapes.iter().flat_map(|shape| with_spaces.iter().chain(&others).map(|name| shape.replace('%', name)));
    for expected in texts.chain(of_one_word.iter().flat_map(|shape| ["db_pw", "pin"].map(|it| shape.replace('%', it))))
    {
        let text = expected.replace('@', SECRET);
        assert_eq!(masked(&text), expected);
        let body = quick_xml::escape::escape(&text);
        let xml =
            format!("<Response><GetTemplateResult><TemplateBody>{body}</TemplateBody></GetTemplateResult></Response>");
        let events = json!({"events": [{"message": &text}]}).to_string().replace('/', "\\/");
        for (op, protocol, body) in
            [("cloudformation:GetTemplate", Protocol::Query, xml), ("logs:GetLogEvents", Protocol::Json, events)]
        {
            let seen = seen(&call(op, json!({})), protocol, body).to_string();
            assert!(seen.contains("screened") && !seen.contains(SECRET), "{seen}");
        }
    }
}

#[test]
fn a_member_of_aws_is_not_judged_by_its_name() {
    let answer = json!({"RegistrationToken": SECRET});
    let xml = format!(
        "<Response><RegisterTypeResult><RegistrationToken>{SECRET}</RegistrationToken></RegisterTypeResult></Response>"
    );
    assert_eq!(seen(&call("cloudformation:RegisterType", json!({})), Protocol::Query, xml), answer);
    let answer = json!({"DkimAttributes": {"Tokens": [SECRET]}});
    assert_eq!(seen_json("sesv2:GetEmailIdentity", answer.clone()), answer);
}

#[test]
fn plain_variables_are_shown_unless_their_names_say_otherwise() {
    let plain = json!({"WORKERS": "4", "FEATURE_X": "on", "HOME_IS": "eu-west-1", "ROLE": "arn:aws:iam::1:role/r", "TOKEN_TTL": "60"});
    let seen =
        |variables| seen_json("lambda:GetFunctionConfiguration", json!({"Environment": {"Variables": variables}}));
    assert_eq!(seen(plain.clone())["Environment"]["Variables"], plain);
    let secret = seen(json!({"DB_PASSWORD": "1234", "PIN": "1234", "SEED": "1234567890123456"}));
    assert!(secret["Environment"]["Variables"].as_object().unwrap().values().all(is_marker));
}

#[test]
fn metadata_is_screened() {
    let pairs = [("x-amz-meta-api-key", SECRET), ("x-amz-meta-note", &github_token()), ("x-amz-meta-owner", SECRET)];
    let mut headers = HeaderMap::from_iter(pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
    assert_eq!(SCREEN.headers(AGENT, &call("s3:GetObject", json!({})), &mut headers), Screened::Altered);
    assert_eq!(pairs.map(|(name, _)| marker::is_marker(headers[name].as_bytes())), [true, true, false]);
}

#[test]
fn a_card_masks_a_named_secret_and_not_what_only_equals_it() {
    let tags = |value| json!({"Resources": ["i-abc"], "Tags": [{"Key": "db_password", "Value": value}]});
    let masked = SCREEN.mask_call(&call("ec2:CreateTags", tags("i-abc")), |_| "#".to_owned());
    assert_eq!((Value::from(masked.params.parse().unwrap()), masked.hides_values), (tags("#"), true));
}

#[test]
fn a_long_text_of_names_is_read_to_its_end() {
    for filler in [
        "password=arn:",
        "[",
        "token: |\n ",
        "apw pw api/key ",
        "key",
        "\\",
        "-----BEGIN PRIVATE KEY-----Comment: -----BEGIN PRIVATE KEY-----AAAAAAAAAAAAAAAA.",
    ] {
        let text = format!("{}\n{{\"Name\": \"token\", \"Value\": \"{SECRET}\"}}", filler.repeat(20_000));
        assert!(!masked(&text).contains(SECRET), "{filler}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_quick_search_finds_every_name_that_tells(
        before in r#"(|: |- |:\\|\n|\\n|&quot;|[{\["'>])"#,
        name in r"((db|api|API|Key|Connection|routing|name|Id|next|client|secret)[_./:@,;\\ -]?){0,2}(key|Key|String|pw|PW|Pin|pass|[Tt]oken|secret)(([_./:@;-]|,? \(?)(prod|id|name)){0,2}",
        after in r#"(|: |\n|\\n|\r|&quot;|[,}\]"'<>])"#,
    ) {
        let is_found = SCREEN.patterns.hints(format!("{before}{name}{after}").as_bytes()).has_name();
        prop_assert!(is_found || SCREEN.patterns.names.tell(name.as_bytes()) == Telling::No);
    }

    #[test]
    fn any_text_gives_spans_in_order_and_leaves_its_json_valid(
        text in r#"(password|Name|Value|token|k3J9xQ7v|\\u00|[{}\[\]"'\\:,=|<>/é \n-]|: |": "|\n  ){0,40}"#,
    ) {
        let spans = SCREEN.patterns.secrets(text.as_bytes());
        prop_assert!(spans.iter().all(|span| span.start < span.end && span.end <= text.len()));
        prop_assert!(spans.windows(2).all(|pair| pair[0].end < pair[1].start));
        let seen = seen_json("logs:FilterLogEvents", json!({"events": [{"message": text}]}));
        prop_assert!(seen["events"][0]["message"].is_string());
    }
}

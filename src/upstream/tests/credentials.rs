use std::collections::HashMap;

use jiff::SignedDuration;

use super::*;
use crate::clock::later;
use crate::value::json;

impl Server {
    fn says_caller_is(&self, arn: &str) {
        let result = format!("<GetCallerIdentityResult><Arn>{arn}</Arn></GetCallerIdentityResult>");
        self.answers(200, &[], format!("<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"));
    }

    fn grants_an_hour_to(&self, id: &str) {
        let expires = later(self.settings.clock.now(), SignedDuration::from_hours(1));
        self.answers(
            200,
            &[],
            format!(
                "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>{id}</AccessKeyId>\
             <SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken>token</SessionToken>\
             <Expiration>{expires}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
            ),
        );
    }

    fn denies(&self) {
        self.answers(403, &[], "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>");
    }

    fn passes(&self, minutes: i64) {
        self.settings.clock.advance(SignedDuration::from_mins(minutes));
    }

    async fn expects_key(&mut self, upstream: &Upstream, identity: &Identity, id: &str) {
        let prepared = prepare(upstream, identity, &list_queues()).await.unwrap();
        upstream.transmit(prepared).await.unwrap();
        self.all().pop().unwrap().assert_signed(id, "us-east-1", "sqs");
    }
}

fn list_queues() -> Call {
    call("sqs:ListQueues", "us-east-1", json!({}))
}

#[tokio::test]
async fn the_account_is_learnt_once_and_names_the_role_not_the_session() {
    let mut server = Server::fixed().await;
    server.settings.keys = Some(Keys { token: None, ..keys("AKIAGATEWAY") });
    let upstream = server.upstream().await;
    server.denies();
    let error = upstream.identity("a").await.unwrap_err();
    assert!(error.to_string().starts_with("the gateway could not learn its account") && !error.is_agents_fault());

    server.passes(1);
    server.says_caller_is("arn:aws:sts::111122223333:assumed-role/gateway/i-123");
    for identity in futures_util::future::join_all(["a", "b", "c"].map(|agent| upstream.identity(agent))).await {
        let identity = identity.unwrap();
        assert_eq!((identity.account(), identity.principal()), ("111122223333", ROLE));
    }
    server.passes(60);
    upstream.identity("a").await.unwrap();
    assert_eq!(server.all().len(), 2);
}

#[tokio::test]
async fn a_session_that_states_no_expiry_is_checked_again() {
    let server = Server::fixed().await;
    let upstream = server.upstream().await;
    server.says_caller_is(ROLE);
    let identity = upstream.identity("a").await.unwrap();
    server.passes(6);
    server.denies();
    assert!(matches!(prepare(&upstream, &identity, &list_queues()).await, Err(Unavailable::OwnCall { .. })));
}

#[tokio::test]
async fn expired_keys_and_agent_keys_never_sign() {
    let mut server = Server::fixed().await;
    let expired = Keys { expires: Some(server.settings.clock.now()), ..keys("ASIAOLD") };
    server.settings.keys = Some(expired.clone());
    let upstream = server.upstream().await;
    let blame = Some(Unavailable::Credentials("they have expired"));
    assert_eq!(upstream.identity("a").await.err(), blame);
    assert_eq!(
        prepare(&upstream, &Identity::of_session(&upstream, expired, ROLE).unwrap(), &list_queues()).await.err(),
        blame
    );
    assert!(Identity::of_session(&upstream, keys("CSGNAGENT"), ROLE).is_err());
    assert!(server.all().is_empty());
}

#[tokio::test]
async fn each_agent_has_its_own_session_which_is_renewed_while_it_is_held() {
    let mut server = Server::fixed().await;
    server.settings.account.role = Some(ROLE.into());
    server.settings.keys = Some(Keys { token: None, ..keys("AKIAGATEWAY") });
    let upstream = server.upstream().await;
    server.says_caller_is("arn:aws:iam::444455556666:user/operator");
    server.grants_an_hour_to("ASIABUILDER");
    server.grants_an_hour_to("ASIAOTHER");
    let (builder, other) = (upstream.identity("builder").await.unwrap(), upstream.identity("é").await.unwrap());
    assert_eq!((builder.account(), builder.principal()), ("111122223333", ROLE));
    for (seen, name) in server.all().iter().skip(1).zip(["builder", "--"]) {
        let form: HashMap<_, _> = form_urlencoded::parse(seen.body.as_ref().unwrap()).collect();
        assert_eq!(form["RoleSessionName"], name);
        assert!(form["Policy"].len() <= 2048 && form["Policy"].contains("aws:ResourceTag/countersign"));
    }
    server.expects_key(&upstream, &other, "ASIAOTHER").await;

    // A failed renewal leaves the session in use until it expires.
    server.passes(56);
    server.denies();
    server.expects_key(&upstream, &builder, "ASIABUILDER").await;
    server.passes(5);
    server.denies();
    assert!(prepare(&upstream, &builder, &list_queues()).await.is_err());
    server.passes(1);
    server.grants_an_hour_to("ASIARENEWED");
    server.expects_key(&upstream, &builder, "ASIARENEWED").await;
}

#[tokio::test]
async fn a_call_is_not_signed_for_another_principal_than_it_was_judged_for() {
    let server = Server::fixed().await;
    let (before, after) = (server.upstream().await, server.upstream().await);
    server.says_caller_is("arn:aws:iam::111122223333:user/dev");
    server.says_caller_is("arn:aws:iam::444455556666:user/prod");
    let identity = before.identity("a").await.unwrap();
    assert_eq!(prepare(&after, &identity, &list_queues()).await.err(), Some(Unavailable::PrincipalChanged));
}

#[test]
fn only_routes_to_the_gateways_own_port_lead_back() {
    let variables = [
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:4570"),
        ("AWS_ENDPOINT_URL_STS", "https://localhost:4570/"),
        ("http_proxy", "http://[::1]:4570"),
        ("AWS_ENDPOINT_URL_SSO", "http://127.0.0.1:4566"),
        ("HTTPS_PROXY", "http://proxy.test:4570"),
        ("HOME_PAGE", "http://127.0.0.1:4570"),
    ];
    let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
    let found = variables_leading_back(variables, "127.0.0.1:4570".parse().unwrap());
    assert_eq!(found, ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "http_proxy"]);
}

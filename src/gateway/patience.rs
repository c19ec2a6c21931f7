//! How long each kind of client can be kept waiting.

use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;

#[derive(Default, Deserialize)]
struct Clients {
    client: Vec<Client>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Client {
    user_agent: String,
    seconds: Option<u64>,
    #[serde(default)]
    across_retries: bool,
}

/// A test shows that the file parses.
static CLIENTS: LazyLock<Clients> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalog/clients.toml")).unwrap_or_default());

/// `attempts` is the SDK's `amz-sdk-request` header, such as `attempt=2; max=3`. `None` is no limit.
pub fn of(user_agent: &str, attempts: &str) -> Option<Duration> {
    let count = |name| attempts.split(';').find_map(|part| part.trim().strip_prefix(name)?.parse::<u32>().ok());
    let is_last_attempt = count("attempt=").zip(count("max=")).is_some_and(|(attempt, max)| attempt >= max);
    let client = CLIENTS.client.iter().find(|client| user_agent.contains(&client.user_agent))?;
    client.seconds.filter(|_| is_last_attempt || !client.across_retries).map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_waits_as_long_as_it_can() {
        let seconds = |agent, attempts| of(agent, attempts).map(|wait| wait.as_secs());
        assert_eq!(seconds("aws-cli/2.36.47 md/awscrt#0.28 Botocore/2", "attempt=1"), Some(45));
        assert_eq!(seconds("Boto3/1.45.11 Botocore/1.45.11", "attempt=1"), None);
        assert_eq!(seconds("Boto3/1.45.11 Botocore/1.45.11", "ttl=20261231T000000Z; attempt=3; max=3"), Some(45));
        assert_eq!(seconds("APN/1.0 Terraform/1.11.5 aws-sdk-go-v2/1.41.0", "attempt=25; max=25"), None);
        assert_eq!(seconds("aws-sdk-js/3.900.0", "attempt=1; max=3"), None);
        assert_eq!(seconds("curl/8.0", ""), Some(25));
    }
}

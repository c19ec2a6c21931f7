//! What the operator's AWS config says of a profile, without asking anyone.

use aws_config::profile::{Profile, ProfileSet};

use super::SetupError;
use crate::catalog::{self, Arn};
use crate::http_client::explain;

/// A profile's setting, and the command that starts such a session.
const SIGN_INS: [(&str, &str); 3] =
    [("login_session", "aws login"), ("sso_session", "aws sso login"), ("sso_start_url", "aws sso login")];

/// With `name` selected, or else the one that the variables name. They are read anew each time.
pub async fn load(name: Option<&str>) -> Result<ProfileSet, SetupError> {
    let selected = name.map(|name| name.to_owned().into());
    let profiles = aws_config::profile::load(&<_>::default(), &<_>::default(), &<_>::default(), selected).await;
    let profiles = profiles.map_err(|error| SetupError::Profiles(explain(&error)))?;
    match name.filter(|name| profiles.get_profile(name).is_none()) {
        Some(name) => {
            let mut known = Vec::from_iter(profiles.profiles());
            known.sort_unstable();
            Err(SetupError::NoProfile(name.into(), if known.is_empty() { "none".into() } else { known.join(", ") }))
        }
        None => Ok(profiles),
    }
}

/// What a person runs to sign in again, if the selected profile's credentials start from a sign-in.
pub fn sign_in_command(profiles: &ProfileSet) -> Option<String> {
    sources(profiles).find_map(|profile| {
        let (_, command) = SIGN_INS.iter().find(|(setting, _)| profile.get(setting).is_some())?;
        Some(format!("{command} --profile {}", profile.name()))
    })
}

/// The account that the selected profile names. It is then known even while its sign-in has ended.
pub fn account_id(profiles: &ProfileSet) -> Option<&str> {
    let in_arn = |setting| Some(Arn::parse(profiles.get(setting)?)?.account);
    let id = in_arn("role_arn").or_else(|| profiles.get("sso_account_id")).or_else(|| in_arn("login_session"));
    id.or_else(|| profiles.get("aws_account_id")).filter(|id| catalog::is_account_id(id))
}

/// The server that the selected profile has in place of AWS.
pub fn endpoint(profiles: &ProfileSet) -> Option<&str> {
    let is_ignored = profiles.get("ignore_configured_endpoint_urls").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    profiles.get("endpoint_url").filter(|url| !url.is_empty() && !is_ignored)
}

/// It is written into the agent's own config, so it must read the same there.
pub fn region(profiles: &ProfileSet) -> Result<Option<&str>, SetupError> {
    let fits = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    match profiles.get("region").filter(|region| !region.is_empty()) {
        Some(region) if !region.bytes().all(fits) => {
            Err(SetupError::Region(profiles.selected_profile().into(), region.into()))
        }
        region => Ok(region),
    }
}

fn sources(profiles: &ProfileSet) -> impl Iterator<Item = &Profile> {
    let selected = profiles.get_profile(profiles.selected_profile());
    // Profiles may name each other in a circle.
    std::iter::successors(selected, |profile| profiles.get_profile(profile.get("source_profile")?))
        .take(profiles.profiles().count())
}

//! The accounts that `countersign serve` is given, by `--profile` and by `[accounts.NAME]`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use toml::Spanned;

use crate::catalog;
use crate::upstream::Account;
use crate::users::Name;

/// By name. A name's span gives its place in the file.
pub type Tables = BTreeMap<Spanned<String>, AccountOptions>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AccountOptions {
    /// The AWS profile that has its credentials [default: NAME, or with a `role` your usual credentials]
    profile: Option<String>,
    /// The ARN of an IAM role to assume. Each agent gets its own session of it
    role: Option<String>,
    /// The URL that its calls go to [default: the top-level `upstream`, the profile's `endpoint_url`, or AWS]
    upstream: Option<String>,
    /// The agents' default region in it [default: the profile's, or yours]
    region: Option<String>,
    /// Whether the rules take everything in it for production [default: false]
    production: bool,
    /// The names of the agents that may use it [default: all]
    agents: Option<Vec<Name>>,
}

const MAX_ACCOUNTS: usize = 200;
const MAX_NAME: usize = 100;
/// What AWS's SDKs all take in a profile's name.
const IN_NAMES: &str = "_-/.%@:+";

/// The default, and the others. `shared` has `--role` and `--upstream`, and is the only account if none is named.
pub fn accounts(profiles: &[String], tables: &Tables, shared: Account) -> Result<(Account, Vec<Account>)> {
    let mut tables = Vec::from_iter(tables);
    tables.sort_by_key(|(name, _)| name.span().start);
    let of_table = |(name, options): (&Spanned<String>, &AccountOptions)| options.clone().account(name.get_ref());
    let (mut all, mut rest) = (Vec::<Account>::new(), Vec::from_iter(tables.into_iter().map(of_table)));
    for profile in profiles {
        let is_it = |account: &Account| account.names().any(|name| name == profile);
        match rest.iter().position(|it| it.name == *profile).or_else(|| rest.iter().position(is_it)) {
            Some(at) => all.push(rest.remove(at)),
            None if all.iter().any(is_it) => {}
            None => all.push(AccountOptions::default().account(profile)),
        }
    }
    // Those that the flags leave out are still known, so that no role leads an agent into one.
    all.extend(
        rest.into_iter().map(|it| if profiles.is_empty() { it } else { Account { agents: Some(Vec::new()), ..it } }),
    );
    ensure!(all.len() <= MAX_ACCOUNTS, "there are {} accounts, and the limit is {MAX_ACCOUNTS}", all.len());
    all.sort_by_key(|account| !account.is_served());
    ensure!(
        shared.role.is_none() || all.len() <= 1,
        "--role would lead every account to one role: give each its own `role`, under [accounts.NAME]"
    );
    for account in &all {
        check(account, &all).with_context(|| format!("the account `{}`", account.name))?;
    }
    let mut all = all.into_iter().map(|account| Account {
        role: account.role.or(shared.role.clone()),
        upstream: account.upstream.or(shared.upstream.clone()),
        ..account
    });
    let (first, others) = (all.next(), all.collect());
    ensure!(first.as_ref().is_none_or(Account::is_served), "no account has any `agents`");
    Ok((first.unwrap_or(shared), others))
}

impl AccountOptions {
    fn account(self, name: &str) -> Account {
        let Self { profile, role, upstream, region, production, agents } = self;
        let profile = profile.or_else(|| role.is_none().then(|| name.into()));
        let agents = agents.map(|agents| agents.iter().map(Name::to_string).collect());
        Account { name: name.into(), profile, role, upstream, region, production, agents }
    }
}

fn check(account: &Account, all: &[Account]) -> Result<()> {
    let fits = |letter: char| letter.is_ascii_alphanumeric() || IN_NAMES.contains(letter);
    ensure!(
        account
            .profile
            .iter()
            .chain([&account.name])
            .all(|name| (1..=MAX_NAME).contains(&name.len()) && name.chars().all(fits)),
        "the name of an account or a profile is 1 to {MAX_NAME} letters, digits or any of `{IN_NAMES}`"
    );
    if let Some(region) = account.region.as_deref().filter(|region| catalog::partition(region).is_none()) {
        bail!("`{region}` is not the name of an AWS region");
    }
    for other in all.iter().filter(|other| other.name != account.name) {
        if let Some(name) = account.names().find(|name| other.names().any(|taken| taken == *name)) {
            bail!("an agent's `--profile {name}` could also mean the account `{}`", other.name);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(profiles: &[&str], file: &str) -> Result<Vec<Account>> {
        let profiles = Vec::from_iter(profiles.iter().map(|name| (*name).to_owned()));
        let (first, others) = accounts(&profiles, &toml::from_str(file)?, Account::default())?;
        Ok([vec![first], others].concat())
    }

    fn served(all: &[Account]) -> Vec<&str> {
        all.iter().filter(|it| it.is_served()).map(|it| it.name.as_str()).collect()
    }

    #[test]
    fn the_first_in_the_file_is_the_default_unless_flags_choose() {
        let file = "[zeta]\n[prod]\nprofile = 'company-prod'\nproduction = true\n[alpha]";
        assert_eq!(served(&read(&[], file).unwrap()), ["zeta", "prod", "alpha"]);
        let chosen = read(&["company-prod", "other", "prod", "other"], file).unwrap();
        assert_eq!((served(&chosen), chosen.len(), chosen[0].production), (vec!["prod", "other"], 4, true));
        assert_eq!(served(&read(&[], "").unwrap()), [""]);
    }

    #[test]
    fn roles_may_be_assumed_from_one_profile_which_then_names_none_of_them() {
        let all = read(&[], "[a]\nprofile = 'hub'\nrole = 'x'\n[b]\nprofile = 'hub'\nrole = 'y'").unwrap();
        assert_eq!(Vec::from_iter(all.iter().flat_map(Account::names)), ["a", "b"]);
    }

    #[test]
    fn what_could_mean_two_accounts_or_none_is_refused() {
        for (file, cause) in [
            ("[a]\nprofile = 'b'\n[b]\nprofile = 'c'", "could also mean"),
            ("['a b']", "letters, digits"),
            ("[a]\nprofile = \"x]\\n[y\"\nrole = 'r'", "letters, digits"),
            ("[a]\nregion = 'moon'", "not the name of an AWS region"),
            ("[a]\nagents = []", "no account has any"),
            ("[a]\nprodution = true", "unknown field"),
        ] {
            let error = format!("{:#}", read(&[], file).unwrap_err());
            assert!(error.contains(cause), "{file}: {error}");
        }
    }
}

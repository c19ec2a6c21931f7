//! A PostgreSQL connection string. `tokio-postgres` knows few of libpq's TLS settings, so they are taken out and read here.
//!
//! Unlike libpq, the gateway finds the host only in a certificate's alternative names, and reads no X.509 version 1
//! certificate, revocation list or encrypted key. It shows a client certificate only if `sslcert` names one, and does
//! not check the dates of a server's certificate that is itself in the root file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::error::StoreError;
use crate::tls::check::{Check, checking};
use crate::tls::{TlsError, Trust};

/// Where the database is, and how it is told from an impostor. No error quotes the text, which may hold a password.
pub struct PostgresAddress {
    config: Config,
    mode: Mode,
    /// Without a file, the system's authorities.
    authorities: Option<PathBuf>,
    /// A certificate to show the server, and its key.
    client: Option<(PathBuf, PathBuf)>,
}

/// One way to connect.
pub(super) struct Way {
    pub config: Config,
    pub tls: Option<MakeRustlsConnect>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

type Settings = HashMap<String, String>;

/// Each is also read from a variable: `sslmode` from `PGSSLMODE`.
const TLS_SETTINGS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// `name=value` or `name='a value'`, where a backslash escapes the next character.
static PAIR: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(?s)(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])+))"));

impl PostgresAddress {
    pub fn parse(text: &str) -> Result<Self, StoreError> {
        let variable = |name: &str| std::env::var(format!("PG{}", name.to_ascii_uppercase())).ok();
        let (rest, settings) = if is_url(text) { split_url(text) } else { split_pairs(text)? };
        let setting = |name| settings.get(name).cloned().or_else(|| variable(name)).filter(|value| !value.is_empty());
        let mut config: Config = rest.parse().map_err(|error| StoreError::Failed(describe(&error)))?;
        if let (None, Some(password)) = (config.get_password(), variable("password")) {
            config.password(password);
        }
        if config.get_hosts().is_empty() {
            // TLS needs a name for the server, even where it is not checked.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }

        let (stated, root) = (setting("sslmode").as_deref().map(Mode::parse).transpose()?, setting("sslrootcert"));
        let trusts_system = root.as_deref() == Some("system");
        let usual_root = || Some(Self::usual_folder()?.join("root.crt")).filter(|file| file.exists());
        let authorities = root.map(PathBuf::from).or_else(|| stated.and_then(|_| usual_root()));
        let mode = match stated {
            // Anyone can get a certificate from a public authority, so only the name in it shows anything.
            Some(mode) if trusts_system && !matches!(mode, Mode::VerifyFull | Mode::Disable) => {
                return Err(StoreError::failed("sslrootcert=system needs sslmode=verify-full"));
            }
            Some(Mode::VerifyCa) if authorities.is_none() => {
                return Err(StoreError::failed(
                    "sslmode=verify-ca needs sslrootcert, the file of the server's authority",
                ));
            }
            _ if config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_socket) => Mode::Disable,
            // To libpq these take any server, and whoever passes for the database can approve calls.
            Some(Mode::Allow | Mode::Prefer | Mode::Require) if !is_local(&config) => Mode::VerifyFull,
            Some(mode) => mode,
            None if is_local(&config) && !settings.contains_key("sslrootcert") => Mode::Disable,
            // libpq's own default, `prefer`, would let whoever is on the path turn TLS off.
            None => Mode::VerifyFull,
        };
        let client = match (setting("sslcert"), setting("sslkey")) {
            (Some(cert), Some(key)) => Some((cert.into(), key.into())),
            (None, None) => None,
            _ => return Err(StoreError::failed("give both sslcert and sslkey, or neither")),
        };
        Ok(Self { config, mode, authorities: authorities.filter(|_| !trusts_system), client })
    }

    /// The files that say which server is believed, and as whom the gateway connects.
    pub fn certificates(&self) -> impl Iterator<Item = PathBuf> {
        self.authorities.clone().into_iter().chain(self.client.clone().map(|(cert, _)| cert))
    }

    /// What to hide from agents, who with these might need no password, or could plant an authority.
    pub fn secrets(&self) -> impl Iterator<Item = PathBuf> {
        let key = self.client.clone().map(|(_, key)| key);
        // Only a folder that exists can be hidden.
        let usual = Self::usual_folder().filter(|folder| std::fs::create_dir_all(folder).is_ok());
        key.into_iter().chain(usual).chain(["/run/postgresql".into()])
    }

    /// Whether someone on the network could pass for the server.
    pub fn is_open_to_impostors(&self) -> bool {
        self.mode == Mode::Disable && !is_local(&self.config)
    }

    /// How to connect, and what to try if that fails.
    pub(super) fn ways(&self) -> Result<(Way, Option<Way>), StoreError> {
        let way = |mode, tls| Way { config: self.config.clone().ssl_mode(mode).clone(), tls };
        let plain = way(SslMode::Disable, None);
        let with_tls = || self.tls().map(|tls| way(SslMode::Require, Some(tls))).map_err(StoreError::failed);
        Ok(match self.mode {
            Mode::Disable => (plain, None),
            Mode::Allow => (plain, Some(with_tls()?)),
            Mode::Prefer => (with_tls()?, Some(plain)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (with_tls()?, None),
        })
    }

    fn tls(&self) -> Result<MakeRustlsConnect, TlsError> {
        let client = self.client.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path()));
        let mut config = checking(self.check(), &Trust::only(self.authorities.as_ref()), client)?;
        // A server that is reached with `sslnegotiation=direct` demands it.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn check(&self) -> Check {
        match (self.mode, &self.authorities) {
            (Mode::VerifyFull, _) => Check::AuthorityAndName,
            (Mode::Disable, _) | (_, None) => Check::Nothing,
            (_, Some(_)) => Check::Authority,
        }
    }

    fn usual_folder() -> Option<PathBuf> {
        Some(dirs::home_dir()?.join(".postgresql"))
    }
}

impl Mode {
    fn parse(name: &str) -> Result<Self, StoreError> {
        Ok(match name {
            "disable" => Self::Disable,
            "allow" => Self::Allow,
            "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => {
                return Err(StoreError::failed(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        })
    }
}

fn is_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

/// The URL without its TLS settings, and those.
fn split_url(url: &str) -> (String, Settings) {
    // A password may hold a question mark.
    let (user, place) = url.split_at(url.find('@').unwrap_or(0));
    let (place, query) = place.split_once('?').unwrap_or((place, ""));
    let (mut kept, mut settings) = (Vec::new(), Settings::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("ssl", "true")) => drop(settings.insert("sslmode".into(), "require".into())),
            Some((name, value)) if TLS_SETTINGS.contains(&name) => {
                settings.insert(name.into(), percent_decode_str(value).decode_utf8_lossy().into());
            }
            _ => kept.push(pair),
        }
    }
    (format!("{user}{place}?{}", kept.join("&")), settings)
}

/// The same for the form `host=db user=me sslmode=require`.
fn split_pairs(text: &str) -> Result<(String, Settings), StoreError> {
    let mut settings = Settings::new();
    let rest = PAIR.as_ref().map_err(StoreError::failed)?.replace_all(text, |pair: &regex::Captures<'_>| {
        let (whole, [name, value]) = pair.extract();
        if !TLS_SETTINGS.contains(&name) {
            return whole.to_owned();
        }
        settings
            .insert(name.into(), value.split(r"\\").map(|part| part.replace('\\', "")).collect::<Vec<_>>().join(r"\"));
        String::new()
    });
    Ok((rest.into_owned(), settings))
}

fn is_socket(host: &Host) -> bool {
    matches!(host, Host::Unix(_))
}

fn is_local(config: &Config) -> bool {
    let is_loopback =
        |name: &str| name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let is_here = |host: &Host| !matches!(host, Host::Tcp(name) if !is_loopback(name));
    config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_here)
}

pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_not_read_for_settings() {
        let url = "postgres://me:a?sslmode=disable&@db/d?sslrootcert=/a%20b+c.pem&connect_timeout=3";
        let pairs = r"host=db password='a sslmode=disable \'' sslrootcert = /a\ b+c.pem";
        for (text, password) in [(url, "a?sslmode=disable&"), (pairs, "a sslmode=disable '")] {
            let address = PostgresAddress::parse(text).unwrap();
            assert_eq!(address.config.get_password(), Some(password.as_bytes()));
            assert_eq!(address.authorities, Some("/a b+c.pem".into()));
            assert!(address.mode == Mode::VerifyFull);
        }
    }

    #[test]
    fn only_disable_leaves_a_distant_server_unchecked() {
        let is_open =
            |rest: &str| PostgresAddress::parse(&format!("postgres://{rest}")).unwrap().is_open_to_impostors();
        for checked in ["db/d", "localhost/d?hostaddr=192.0.2.1", "db/d?sslmode=prefer", "localhost/d"] {
            assert!(!is_open(checked), "{checked}");
        }
        assert!(is_open("db/d?sslmode=disable"));
    }
}

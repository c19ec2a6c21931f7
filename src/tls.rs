//! TLS for the listeners, from supplied files or a local certificate authority, and for clients.

pub mod check;

use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

use crate::clock::later;
use crate::prefixes;

/// Where a listener's certificate comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// PEM files: the chain, leaf first, and its key.
    Files { cert: PathBuf, key: PathBuf },
    /// An authority kept in `dir`, good for loopback and for these host names and addresses only.
    Local { dir: PathBuf, hosts: Vec<String> },
}

/// The certificate authorities that a client trusts, as PEM files. By default they are the system's.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// In place of the system's.
    pub instead: Option<PathBuf>,
    /// Beside those.
    pub also: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("{0:?} is not a host name or an IP address")]
    Host(String),
    #[error("TLS cannot be set up: {0}")]
    Unusable(String),
}

/// One file, so that a crash cannot part the key from its certificate.
#[derive(Serialize, Deserialize)]
struct Authority {
    names: Vec<String>,
    expires: Timestamp,
    key: String,
    certificate: String,
}

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const AUTHORITY_LIFE: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
/// Apple's systems refuse a server certificate that lasts over 825 days.
const LEAF_LIFE: SignedDuration = SignedDuration::from_hours(820 * 24);

pub fn acceptor(source: &Source, now: Timestamp) -> Result<TlsAcceptor, TlsError> {
    let (chain, key) = match source {
        Source::Files { cert, key } => (read_certificates(cert)?, read_key(key)?),
        Source::Local { dir, hosts } => {
            let names = names(hosts)?;
            Authority::open(dir, &names, now)?.issue(&names, now).map_err(TlsError::unusable)?
        }
    };
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(TlsError::unusable)?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// The certificate of the local authority in `dir`, for clients to trust.
pub fn ca_path(dir: &Path) -> PathBuf {
    dir.join("ca.pem")
}

impl Trust {
    /// The authorities in one PEM file or, without one, the system's.
    pub fn only(file: Option<impl Into<PathBuf>>) -> Self {
        Self { instead: file.map(Into::into), also: None }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.instead.iter().chain(&self.also).map(PathBuf::as_path)
    }

    pub fn client_config(&self) -> Result<Arc<ClientConfig>, TlsError> {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        Ok(Arc::new(builder.map_err(TlsError::unusable)?.with_root_certificates(self.roots()?).with_no_client_auth()))
    }

    fn roots(&self) -> Result<RootCertStore, TlsError> {
        let mut roots = RootCertStore::empty();
        if self.instead.is_none() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        for path in self.files() {
            read_certificates(path)?.into_iter().try_for_each(|root| roots.add(root)).map_err(TlsError::at(path))?;
        }
        Ok(roots)
    }
}

impl TlsError {
    pub fn at<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        |cause| Self::File { path: path.to_owned(), cause: cause.to_string() }
    }

    pub fn unusable(cause: impl Display) -> Self {
        Self::Unusable(cause.to_string())
    }
}

impl Authority {
    /// The stored authority, or a new one if that does not cover the names or would not outlast a leaf.
    /// Clients then need the new `ca.pem`. Deleting `ca-key.json` replaces it sooner.
    fn open(dir: &Path, names: &[String], now: Timestamp) -> Result<Self, TlsError> {
        let path = dir.join("ca-key.json");
        let stored: Option<Self> = match fs::read(&path) {
            Ok(bytes) => {
                Some(serde_json::from_slice(&bytes).map_err(|_| "it is damaged").map_err(TlsError::at(&path))?)
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => return Err(TlsError::at(&path)(error)),
        };
        let serves = |ca: &Self| names.iter().all(|name| ca.names.contains(name)) && ca.expires > later(now, LEAF_LIFE);
        let authority = match stored.filter(serves) {
            Some(stored) => stored,
            None => {
                let new = Self::generate(names, now).map_err(TlsError::unusable)?;
                write(&path, &serde_json::to_string(&new).map_err(TlsError::unusable)?, 0o600)?;
                new
            }
        };
        if fs::read_to_string(ca_path(dir)).ok().as_ref() != Some(&authority.certificate) {
            write(&ca_path(dir), &authority.certificate, 0o644)?;
        }
        Ok(authority)
    }

    fn generate(names: &[String], now: Timestamp) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let certificate = Self::params(names, now).self_signed(&key)?.pem();
        Ok(Self { names: names.to_vec(), expires: later(now, AUTHORITY_LIFE), key: key.serialize_pem(), certificate })
    }

    /// Name constraints keep a stolen key from passing for any other site, to a client that trusts this authority.
    fn params(names: &[String], now: Timestamp) -> CertificateParams {
        let subtree = |name: &String| match name.parse::<IpAddr>() {
            Ok(address) => GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(
                address,
                if address.is_ipv4() { 32 } else { 128 },
            )),
            Err(_) => GeneralSubtree::DnsName(name.clone()),
        };
        let permitted_subtrees = names.iter().map(subtree).collect();
        let mut params = dated("Countersign local authority", now, AUTHORITY_LIFE);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        params
    }

    /// A leaf whose key is never written down. Wildcards cover S3's virtual hosts and host prefixes.
    fn issue(
        &self,
        names: &[String],
        now: Timestamp,
    ) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), rcgen::Error> {
        // A wildcard over one label, such as `*.localhost`, makes some clients refuse the whole certificate.
        let domains = names.iter().filter(|name| name.contains('.') && name.parse::<IpAddr>().is_err());
        let wildcards = domains.map(String::as_str).chain([prefixes::BASE]).map(|name| format!("*.{name}"));
        // The prefixed names are under `localhost`, so every authority may sign them.
        let all: Vec<_> = names.iter().cloned().chain(wildcards).chain(prefixes::fixed_names()).collect();
        let mut params = dated("Countersign gateway", now, LEAF_LIFE);
        params.subject_alt_names = CertificateParams::new(all)?.subject_alt_names;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict checking wants it.
        params.use_authority_key_identifier_extension = true;
        let (key, issuer) =
            (KeyPair::generate()?, Issuer::new(Self::params(names, now), KeyPair::from_pem(&self.key)?));
        Ok((vec![params.signed_by(&key, &issuer)?.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into())))
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the program's one crypto provider")]
/// It has no post-quantum key exchange.
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Loopback, and each host in the one form that the authority compares.
fn names(hosts: &[String]) -> Result<Vec<String>, TlsError> {
    let mut names = LOOPBACK.map(String::from).to_vec();
    for host in hosts {
        let name = host.trim_start_matches("*.").trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        ServerName::try_from(name.as_str()).map_err(|_| TlsError::Host(host.clone()))?;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

/// Valid from yesterday, for clients whose clocks are behind.
fn dated(common_name: &str, now: Timestamp, life: SignedDuration) -> CertificateParams {
    let day = |from_now| {
        let day = Offset::UTC.to_datetime(later(now, from_now));
        rcgen::date_time_ymd(day.year().into(), day.month().unsigned_abs(), day.day().unsigned_abs())
    };
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (day(SignedDuration::from_hours(-24)), day(life));
    params
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or("it is not a file of PEM certificates")
        .map_err(TlsError::at(path))
}

/// The parser's own errors may quote the file.
fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, TlsError> {
    let key = PrivateKeyDer::from_pem_slice(read_pem(path)?.as_bytes());
    key.map_err(|_| "it holds no unencrypted PEM private key").map_err(TlsError::at(path))
}

pub fn read_pem(path: &Path) -> Result<String, TlsError> {
    Ok(fs::read_to_string(path).map_err(TlsError::at(path))?.trim_start_matches('\u{feff}').to_owned())
}

fn write(path: &Path, text: &str, mode: u32) -> Result<(), TlsError> {
    use std::os::unix::fs::OpenOptionsExt;
    let draft = path.with_extension("new");
    let replace = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = fs::File::options().write(true).create(true).truncate(true).mode(mode).open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    replace().map_err(TlsError::at(path))
}

#[cfg(test)]
mod tests;

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::catalog;
use crate::clock::Clock;

fn local(dir: &Path, hosts: &[&str]) -> Result<TlsAcceptor, TlsError> {
    let hosts = hosts.iter().map(ToString::to_string).collect();
    acceptor(&Source::Local { dir: dir.to_owned(), hosts }, Clock::default().now())
}

async fn trusts(ca: &Path, server: &TlsAcceptor, name: &str) -> bool {
    let (near, far) = tokio::io::duplex(1 << 16);
    let client = tokio_rustls::TlsConnector::from(Trust::only(Some(ca)).client_config().unwrap())
        .connect(name.to_owned().try_into().unwrap(), near);
    tokio::join!(client, server.accept(far)).0.is_ok()
}

#[tokio::test]
async fn the_local_leaf_covers_loopback_given_hosts_and_their_buckets() {
    let dir = tempfile::tempdir().unwrap();
    let server = local(dir.path(), &["Gateway.test", "192.0.2.7"]).unwrap();
    for name in ["localhost", "127.0.0.1", "::1", "gateway.test", "bucket.gateway.test", "192.0.2.7"] {
        assert!(trusts(&ca_path(dir.path()), &server, name).await, "{name}");
    }
    assert!(!trusts(&ca_path(dir.path()), &server, "other.test").await);
    assert_eq!(fs::metadata(dir.path().join("ca-key.json")).unwrap().permissions().mode() & 0o077, 0);
    assert!(matches!(local(dir.path(), &["two words"]), Err(TlsError::Host(_))));
}

#[tokio::test]
async fn an_authority_for_loopback_alone_serves_every_host_prefix() {
    let dir = tempfile::tempdir().unwrap();
    let loopback = ["localhost", "127.0.0.1", "::1"].map(String::from);
    let stored = Authority::open(dir.path(), &loopback, Clock::default().now()).unwrap();
    let server = local(dir.path(), &[]).unwrap();
    assert_eq!(fs::read_to_string(ca_path(dir.path())).unwrap(), stored.certificate);
    for op in catalog::names().filter_map(catalog::service).flat_map(catalog::Service::ops) {
        let Some(prefix) = &op.model.host_prefix else { continue };
        let name = prefix.replace(['{', '}'], "") + prefixes::BASE;
        assert!(trusts(&ca_path(dir.path()), &server, &name).await, "{name}");
    }
}

#[tokio::test]
async fn the_authority_is_kept_until_it_must_cover_more() {
    let dir = tempfile::tempdir().unwrap();
    let pem = || fs::read(ca_path(dir.path())).unwrap();
    local(dir.path(), &["a.test"]).unwrap();
    let first = pem();
    let again = local(dir.path(), &[]).unwrap();
    assert!(pem() == first && trusts(&ca_path(dir.path()), &again, "localhost").await);
    let wider = local(dir.path(), &["b.test"]).unwrap();
    assert!(pem() != first && trusts(&ca_path(dir.path()), &wider, "b.test").await);
}

/// Files for a leaf, as a Windows editor would save them.
fn supplied(dir: &Path, authority: &Authority, name: &str) -> Source {
    let key = KeyPair::generate().unwrap();
    let issuer =
        Issuer::new(Authority::params(&[], Clock::default().now()), KeyPair::from_pem(&authority.key).unwrap());
    let leaf = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &issuer).unwrap();
    let save = |name, pem: String| {
        fs::write(dir.join(name), format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"))).unwrap();
        dir.join(name)
    };
    Source::Files { cert: save("leaf.pem", leaf.pem()), key: save("leaf.key", key.serialize_pem()) }
}

#[tokio::test]
async fn supplied_files_serve_and_the_authority_cannot_vouch_for_other_sites() {
    let (dir, now) = (tempfile::tempdir().unwrap(), Clock::default().now());
    let authority = Authority::open(dir.path(), &names(&[]).unwrap(), now).unwrap();
    for (name, trusted) in [("localhost", true), ("bank.test", false), ("192.0.2.1", false)] {
        let server = acceptor(&supplied(dir.path(), &authority, name), now).unwrap();
        assert_eq!(trusts(&ca_path(dir.path()), &server, name).await, trusted, "{name}");
    }
    let swapped = Source::Files { cert: dir.path().join("leaf.key"), key: dir.path().join("leaf.pem") };
    assert!(
        acceptor(&swapped, now).err().unwrap().to_string().ends_with("leaf.key: it is not a file of PEM certificates")
    );
}

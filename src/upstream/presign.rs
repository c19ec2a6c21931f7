//! Signing a token with real credentials. Nothing is sent: the agent takes it to where it is used.
//!
//! A token shows the real access key id and session token, but not the secret key. The log never has the token.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::utf8_percent_encode;

use super::session::Signing;
use super::token::{SIGN_IN_LIFETIME, Token};
use super::{Identity, Unavailable, Upstream};
use crate::action::{Finished, Released};
use crate::catalog::{self, Op};
use crate::clock::later;
use crate::wire::sigv4::{self, Canonical, UNRESERVED};
use crate::wire::{self, Params};

pub struct Presigned {
    pub token: String,
    /// Never after the end of the session that signed it, where that is known.
    pub expires: Timestamp,
}

/// A request that lacks only its signature.
struct Unsigned {
    method: Method,
    host: String,
    path: String,
    query: Vec<(&'static str, String)>,
    /// Those that its user must send. The host is among them.
    headers: HeaderMap,
    /// The region and the service that it is signed for.
    scope: [String; 2],
}

const CLUSTER: HeaderName = HeaderName::from_static("x-k8s-aws-id");
/// What the AWS CLI writes. STS takes the request for 15 minutes, whatever it says.
const EKS_EXPIRES: SignedDuration = SignedDuration::from_secs(60);

pub async fn presign(released: Released<Identity>) -> Result<Presigned, Unavailable> {
    let request = released.finish();
    request.signer.upstream().clone().presign(request).await
}

impl Upstream {
    async fn presign(&self, Finished { call, signer, .. }: Finished<Identity>) -> Result<Presigned, Unavailable> {
        let token = Token::of(&call).map_err(Unavailable::NoEndpoint)?;
        let signing = self.signing(&signer).await?;
        let now = Timestamp::from_second(self.0.clock.now().as_second()).map_err(unusable)?;
        let asked = if let Token::Url { lifetime, .. } = token { lifetime } else { SIGN_IN_LIFETIME };
        let lifetime = signing.expires.map_or(asked, |end| asked.min(now.duration_until(end)));
        if lifetime.as_secs() < 1 {
            return Err(Unavailable::Credentials("they have expired"));
        }
        let token = match token {
            Token::Eks { cluster } => {
                let url = identity_request(cluster, &call.region)?.sign(&signing, now, lifetime.min(EKS_EXPIRES));
                format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(format!("https://{url}")))
            }
            Token::Rds { host, port, user } => {
                connect_request(host, port, user, &call.region)?.sign(&signing, now, lifetime)
            }
            Token::Url { op, bucket, key, .. } => {
                let url = self.object_request(op, bucket, key, &call.region)?.sign(&signing, now, lifetime);
                format!("{}://{url}", self.0.fixed.as_ref().map_or("https", |fixed| fixed.scheme.as_str()))
            }
        };
        Ok(Presigned { token, expires: later(now, SignedDuration::from_secs(lifetime.as_secs())) })
    }

    fn object_request(&self, op: Op, bucket: &str, key: &str, region: &str) -> Result<Unsigned, Unavailable> {
        let params = Params::from_iter([("Bucket".into(), bucket.into()), ("Key".into(), key.into())]);
        let endpoint = catalog::endpoint(op, region, &params).map_err(unusable)?;
        if endpoint.sigv4a {
            return Err(unusable("it needs SigV4a"));
        }
        let request = wire::encode(op, &params).map_err(unusable)?;
        let (host, path) = self.locate(&endpoint, request.path)?;
        let scope = [&*endpoint.signing_region, &endpoint.signing_name];
        Ok(Unsigned { method: request.method, path, ..Unsigned::get(host.to_str().map_err(unusable)?, scope)? })
    }
}

/// A cluster sends this to STS to learn who signed it. It takes no other host, so `--upstream` does not apply.
fn identity_request(cluster: &str, region: &str) -> Result<Unsigned, Unavailable> {
    let op = catalog::operation("sts:GetCallerIdentity").ok_or_else(|| unusable("the catalog has no STS"))?;
    let endpoint = catalog::endpoint(op, region, &Params::new()).map_err(unusable)?;
    let mut request = Unsigned::get(&endpoint.host, [&endpoint.signing_region, &endpoint.signing_name])?;
    request.query = vec![("Action", op.model.name.clone()), ("Version", op.service.api_version.clone())];
    request.headers.insert(CLUSTER, cluster.parse().map_err(unusable)?);
    Ok(request)
}

/// No API of AWS's takes the scope `rds-db`, so whichever host it names, only a database can use it.
fn connect_request(host: &str, port: u16, user: &str, region: &str) -> Result<Unsigned, Unavailable> {
    let address = format!("{host}:{port}");
    // AWS's signers leave the port of https out of the header.
    let request = Unsigned::get(if port == 443 { host } else { &address }, [region, "rds-db"])?;
    Ok(Unsigned { host: address, query: vec![("Action", "connect".into()), ("DBUser", user.into())], ..request })
}

impl Unsigned {
    fn get(host: &str, scope: [&str; 2]) -> Result<Self, Unavailable> {
        let headers = HeaderMap::from_iter([(HOST, HeaderValue::from_str(host).map_err(unusable)?)]);
        let scope = scope.map(str::to_owned);
        Ok(Self { method: Method::GET, host: host.into(), path: "/".into(), query: Vec::new(), headers, scope })
    }

    /// The URL without its scheme. Its parameters are in botocore's order.
    fn sign(self, signing: &Signing, now: Timestamp, lifetime: SignedDuration) -> String {
        let Self { method, host, path, mut query, headers, scope: [region, service] } = self;
        let signer = signing.secret.signer(now, &region, &service);
        let mut names = Vec::from_iter(headers.keys().map(HeaderName::as_str));
        names.sort_unstable();
        let signed_headers = &names.join(";");
        query.extend([
            ("X-Amz-Algorithm", sigv4::ALGORITHM.into()),
            ("X-Amz-Credential", format!("{}/{}", signing.id, signer.scope)),
            ("X-Amz-Date", signer.stamp.clone()),
            ("X-Amz-Expires", lifetime.as_secs().to_string()),
            ("X-Amz-SignedHeaders", signed_headers.clone()),
        ]);
        let session = signing.token.as_ref().and_then(|token| token.to_str().ok());
        query.extend(session.map(|token| ("X-Amz-Security-Token", token.into())));
        let pairs = query.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, UNRESERVED)));
        let query = Vec::from_iter(pairs).join("&");
        let signature = signer.request(&Canonical {
            method: method.as_str(),
            path: &sigv4::canonical_path(&path, &service),
            query: &sigv4::canonical_query(&query, None),
            headers: &headers,
            signed_headers,
            payload: if sigv4::is_s3(&service) { sigv4::UNSIGNED_PAYLOAD } else { sigv4::EMPTY_SHA256 },
        });
        format!("{host}{path}?{query}&X-Amz-Signature={}", signature.as_str())
    }
}

fn unusable(cause: impl std::fmt::Display) -> Unavailable {
    Unavailable::NoEndpoint(cause.to_string())
}

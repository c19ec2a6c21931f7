//! The one change that the gateway makes for itself.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;

use super::{LookUpError, Upstream};
use crate::catalog;
use crate::store::Seal;
use crate::wire::Params;

impl Upstream {
    /// Adds one of the log's seals to a bucket, as a new object under Object Lock. It can write nothing else, and
    /// replace nothing. The caller has recorded it.
    pub async fn put_anchor(
        &self,
        bucket: &str,
        prefix: &str,
        seal: &Seal<'_>,
        locked_until: Timestamp,
    ) -> Result<(), LookUpError> {
        let op = catalog::operation("s3:PutObject").ok_or_else(|| LookUpError::failed("the catalog has no S3"))?;
        let params = [
            ("Bucket", bucket),
            ("Key", &format!("{prefix}{}", seal.file_name())),
            ("Body", &STANDARD.encode([seal.line, b"\n"].concat())),
            ("IfNoneMatch", "*"),
            ("ObjectLockMode", "COMPLIANCE"),
            ("ObjectLockRetainUntilDate", &format!("{locked_until:.0}")),
            // S3 takes a lock only with a checksum.
            ("ChecksumAlgorithm", "SHA256"),
        ]
        .map(|(name, value)| (name.to_owned(), value.into()));
        let session = self.own_session().await.map_err(LookUpError::failed)?;
        self.call(&session.signing, op, &self.0.chain.region, &Params::from_iter(params)).await.map(drop)
    }
}

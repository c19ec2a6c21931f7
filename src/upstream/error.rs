//! What can go wrong on the way to AWS, told apart by whether anything may have happened there.

use crate::http_client::explain;
use crate::identity::AuthError;
use crate::shares::OverShare;
use crate::tls::TlsError;
use crate::wire::AwsError;

/// The operator's settings are wrong.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the upstream must be an http:// or https:// URL with no user name or query")]
    Url,
    #[error("the proxy must be an http:// or https:// URL")]
    Proxy,
    #[error("the role must be an ARN such as arn:aws:iam::123456789012:role/countersign")]
    Role,
    #[error("the AWS credentials here are a Countersign agent's; start the gateway where the real ones are")]
    AgentKey,
    #[error("your AWS config has no profile `{0}`. It has: {1}")]
    NoProfile(String, String),
    #[error("the profile `{0}` has the region {1:?}, which is not a region's name")]
    Region(String, String),
    #[error("your AWS config cannot be read: {0}")]
    Profiles(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

/// Nothing was sent. The text is fit for an agent; what a credential source said goes only to the gateway's output.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unavailable {
    #[error("the gateway has no usable AWS credentials of its own: {0}")]
    Credentials(&'static str),
    /// With the command that signs in again.
    #[error(
        "the gateway's sign-in to AWS has ended, or could not be renewed: its operator must run `{0}` \
         where the gateway runs, and the gateway's output has the cause"
    )]
    SignIn(String),
    #[error("the gateway could not {doing} with its own AWS credentials: {cause}")]
    OwnCall { doing: &'static str, cause: String },
    #[error("the gateway's AWS credentials changed to another principal's while the call waited")]
    PrincipalChanged,
    #[error("AWS has no endpoint that the gateway can use for this call: {0}")]
    NoEndpoint(String),
    #[error("its key is for the account `{0}`, which this gateway does not serve")]
    NotServed(String),
    #[error("its `countersign run` began in the account {0}, and the gateway's credentials are now for another")]
    Moved(String),
    #[error("this agent is not among the `agents` of the account `{0}`")]
    NotAdmitted(String),
    #[error("its account has the same id as `{0}`, which is at another upstream, so their approvals could be confused")]
    SameId(String),
    #[error("the gateway has no credentials for the account {0}, and any session that an agent had there has ended")]
    OutOfReach(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// The upstream provably did not get a whole request.
    #[error("the request was not sent: {0}")]
    Unsent(String),
    /// The agent's upload failed before its last block, so the upstream provably did not get a whole request.
    #[error(transparent)]
    Upload(AuthError),
    #[error("the request may have been sent, and no answer came: {0}")]
    PossiblySent(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LookUpError {
    #[error(transparent)]
    Aws(#[from] AwsError),
    #[error(transparent)]
    OverShare(#[from] OverShare),
    #[error("{0}")]
    Failed(String),
    /// It would fail the same way again.
    #[error("{0}")]
    Unfit(String),
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the answer is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the answer could not be taken: {0}")]
    OverShare(#[from] OverShare),
    #[error("the answer could not be read to its end: {}", explain(.0))]
    Broken(#[from] hyper::Error),
}

impl Unavailable {
    /// Trying again cannot help, since the call itself is wrong.
    pub fn is_agents_fault(&self) -> bool {
        matches!(
            self,
            Self::NoEndpoint(_) | Self::NotServed(_) | Self::Moved(_) | Self::NotAdmitted(_) | Self::SameId(_)
        )
    }

    pub(super) fn own_call(doing: &'static str, cause: impl ToString) -> Self {
        Self::OwnCall { doing, cause: cause.to_string() }
    }
}

impl LookUpError {
    pub(super) fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(super) fn unfit(cause: impl ToString) -> Self {
        Self::Unfit(cause.to_string())
    }
}

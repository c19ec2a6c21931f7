//! One service's model, as the generator writes it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::class::{Class, Classes};
use super::endpoint_rules::evaluate::{Argument, EndpointRules};
use super::path::{EACH, Path};
use super::review::{AddedClass, RoundTrip, Screening};
use crate::value::Map;

pub(super) const OWN_SERVICE: &str = "countersign";

/// An operation of a service. Services are loaded once and never freed, so this is a cheap copy.
#[derive(Clone, Copy)]
pub struct Op {
    pub service: &'static Service,
    pub model: &'static Operation,
}

#[derive(Debug, Deserialize)]
pub struct Service {
    /// botocore's name, as in `cloudwatch:PutMetricData`.
    pub name: String,
    pub signing_name: String,
    pub api_version: String,
    /// Every protocol that some release of its clients speaks, the preferred one first.
    pub protocols: Vec<Protocol>,
    pub target_prefix: Option<String>,
    pub json_version: Option<String>,
    pub xml_namespace: Option<XmlNamespace>,
    /// The operation that tells where to send those that use [`Discovery`].
    pub discovery_operation: Option<String>,
    /// Sorted by name.
    pub operations: Vec<Operation>,
    /// Operations again, with the route and the places for their members that earlier clients use.
    #[serde(default)]
    pub(super) earlier_bindings: Vec<Operation>,
    pub(super) shapes: Vec<Shape>,
    #[serde(default)]
    pub(super) endpoint_rules: EndpointRules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Query,
    Ec2,
    Json,
    RestJson,
    RestXml,
    /// Smithy's RPC v2.
    Cbor,
    /// The JSON protocol with CBOR for its bodies, as the Java SDKs speak to Kinesis.
    JsonAsCbor,
}

#[derive(Debug, Deserialize)]
pub struct Operation {
    /// `TerminateInstances`.
    pub name: String,
    /// `ec2:TerminateInstances`.
    pub id: String,
    /// Given only where the operation is newer than one of its service's protocols.
    #[serde(default)]
    pub(super) protocols: Vec<Protocol>,
    pub method: String,
    /// The path template, with any literal query: `/{Bucket}/{Key+}?tagging`.
    pub uri: String,
    pub input: Option<ShapeId>,
    pub output: Option<ShapeId>,
    /// The element that wraps a query protocol answer.
    pub result_wrapper: Option<String>,
    /// The name and namespace of a rest-xml request's root element, where the model gives them.
    pub input_wire_name: Option<String>,
    pub input_xml_namespace: Option<XmlNamespace>,
    /// What the operation can do before its parameters are looked at. Never empty. To judge a call, use [`Op::classes`].
    pub classes: Classes,
    #[serde(default)]
    pub(super) adds: Vec<AddedClass>,
    /// Sending it twice leaves the same result as sending it once.
    #[serde(default)]
    pub harmless_to_repeat: bool,
    /// The service wants a checksum of the request body.
    #[serde(default)]
    pub checksum_required: bool,
    /// The size of its largest request in MiB, where the model allows a large one.
    #[serde(default)]
    pub body_mib: usize,
    /// Clients may gzip the request body.
    #[serde(default)]
    pub compressible: bool,
    #[serde(default)]
    pub auth: Auth,
    /// Clients sign `UNSIGNED-PAYLOAD` in place of the body's hash.
    #[serde(default)]
    pub unsigned_payload: bool,
    /// What clients put before the host, with members in braces: `sync-` or `{AccountId}.`.
    pub host_prefix: Option<String>,
    pub discovery: Option<Discovery>,
    #[serde(default)]
    pub(super) endpoint_arguments: BTreeMap<String, Argument>,
    /// A body that has none of these texts holds no member that screening must look at.
    #[serde(default)]
    pub screened: Vec<String>,
    #[serde(default)]
    pub round_trips: Vec<RoundTrip>,
    /// For a URL that the gateway signs: the id of the operation that it makes.
    pub signs: Option<Box<str>>,
    /// For a token that the gateway signs: the service that it opens, whose `service:*` names it too.
    pub also_in: Option<Box<str>>,
}

/// How AWS authenticates an operation. Whether it wants SigV4a depends on the endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    #[default]
    Sigv4,
    Sigv2,
    Bearer,
    Unsigned,
}

/// Whether a client must ask the service for the host to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Discovery {
    Optional,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct ShapeId(pub(super) u32);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    Structure(Structure),
    List(Member),
    Map {
        key: Member,
        value: Member,
    },
    String,
    Boolean,
    Integer,
    Float,
    Timestamp,
    Blob,
    /// Any JSON value.
    Document,
}

#[derive(Debug, Deserialize)]
pub struct Structure {
    /// In model order, which XML bodies keep.
    pub members: Vec<Member>,
    #[serde(default)]
    pub union: bool,
    #[serde(default)]
    pub event_stream: bool,
}

/// A use of a shape. Traits that the model puts on the shape are copied to each use.
#[derive(Debug, Deserialize)]
pub struct Member {
    /// The model's name. Empty for list items, map keys and map values.
    #[serde(default)]
    pub name: String,
    pub shape: ShapeId,
    #[serde(default)]
    pub location: Location,
    /// The model's `locationName`.
    pub wire_name: Option<String>,
    /// The model's `queryName` (ec2).
    pub query_name: Option<String>,
    pub timestamp_format: Option<TimestampFormat>,
    pub xml_namespace: Option<XmlNamespace>,
    #[serde(default)]
    pub required: bool,
    #[serde(default)]
    pub flattened: bool,
    #[serde(default)]
    pub xml_attribute: bool,
    #[serde(default)]
    pub json_value: bool,
    #[serde(default)]
    pub streaming: bool,
    /// Clients make up a new value on each run, so it is left out of the digest.
    #[serde(default)]
    pub idempotency_token: bool,
    /// In a request, the value must not reach the log, the store or an unopened card in clear.
    #[serde(default)]
    pub secret: bool,
    /// In an answer, when the value is replaced by a marker.
    pub screening: Option<Screening>,
    /// In an answer, the value is base64 of text that screening must look into.
    #[serde(default)]
    pub base64: bool,
    /// In an answer, the value says which resource the enclosing structure describes.
    #[serde(default)]
    pub names_resource: bool,
    /// In an answer, the value is the hex MD5 of this other member.
    pub md5_of: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Location {
    #[default]
    Body,
    /// The member is the whole body.
    Payload,
    Uri,
    Query,
    Header,
    /// A map held in all headers with a prefix.
    Headers,
    StatusCode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimestampFormat {
    Iso8601,
    Rfc822,
    Unix,
}

#[derive(Debug, Deserialize)]
pub struct XmlNamespace {
    pub uri: String,
    pub prefix: Option<String>,
}

impl Service {
    pub fn shape(&self, id: ShapeId) -> &Shape {
        // The generator writes no dangling id, and a test walks them all.
        self.shapes.get(id.0 as usize).unwrap_or(&Shape::Document)
    }

    pub fn operation(&'static self, name: &str) -> Option<Op> {
        let at = self.operations.binary_search_by(|operation| operation.name.as_str().cmp(name)).ok()?;
        self.operations.get(at).map(|model| Op { service: self, model })
    }

    pub fn ops(&'static self) -> impl Iterator<Item = Op> {
        self.operations.iter().map(move |model| Op { service: self, model })
    }

    /// These say only how a request is laid out. A call is always of the [`Op::current`] operation.
    pub fn earlier_bindings(&'static self) -> impl Iterator<Item = Op> {
        self.earlier_bindings.iter().map(move |model| Op { service: self, model })
    }

    fn members(&self, id: Option<ShapeId>) -> &[Member] {
        match id.map(|id| self.shape(id)) {
            Some(Shape::Structure(structure)) => &structure.members,
            _ => &[],
        }
    }
}

impl Op {
    /// `service:Operation`.
    pub fn id(self) -> &'static str {
        &self.model.id
    }

    /// The gateway answers it, and AWS has no such operation.
    pub fn is_own(self) -> bool {
        self.service.name == OWN_SERVICE
    }

    /// The gateway answers it with a token that it has signed.
    pub fn is_token(self) -> bool {
        self.model.classes.contains(Class::Credentials) && self.is_own()
    }

    /// Those whose `service:*` names it.
    pub fn service_names(self) -> impl Iterator<Item = &'static str> {
        [self.service.name.as_str()].into_iter().chain(self.model.also_in.as_deref())
    }

    /// The operation itself, if this is one of its earlier bindings.
    pub fn current(self) -> Self {
        let is_earlier = self.service.earlier_bindings.as_ptr_range().contains(&std::ptr::from_ref(self.model));
        is_earlier.then(|| self.service.operation(&self.model.name)).flatten().unwrap_or(self)
    }

    /// The protocols that it can be called in, the preferred one first.
    pub fn protocols(self) -> &'static [Protocol] {
        if self.model.protocols.is_empty() { &self.service.protocols } else { &self.model.protocols }
    }

    /// For the gateway's own calls. A service that has added CBOR still takes its earlier protocol, and some servers
    /// that stand in for AWS take only that.
    pub fn plainest_protocol(self) -> Option<Protocol> {
        self.protocols().iter().min_by_key(|protocol| matches!(protocol, Protocol::Cbor)).copied()
    }

    pub fn input(self) -> &'static [Member] {
        self.service.members(self.model.input)
    }

    pub fn output(self) -> &'static [Member] {
        self.service.members(self.model.output)
    }
}

impl PartialEq for Op {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.model, other.model)
    }
}

impl Eq for Op {}

impl std::hash::Hash for Op {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.model, state);
    }
}

impl std::fmt::Debug for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.id())
    }
}

impl Op {
    /// What a call with these parameters can do. Parameters only ever add classes.
    pub fn classes(self, params: &Map) -> Classes {
        let added = self.model.adds.iter().filter(|add| add.applies(params));
        added.fold(self.model.classes, |classes, add| classes.with(add.class))
    }

    /// Every class that some call of this operation can have.
    pub fn possible_classes(self) -> Classes {
        self.model.adds.iter().fold(self.model.classes, |classes, add| classes.with(add.class))
    }
}

impl Path {
    /// The member that this path names, starting from `members`, or `None` if the model has no such path.
    pub fn member<'a>(&self, service: &'a Service, members: &'a [Member]) -> Option<&'a Member> {
        let named = |members: &'a [Member], step: &str| members.iter().find(|member| member.name == step);
        let mut steps = self.steps();
        let first = named(members, steps.next()?)?;
        steps.try_fold(first, |member, step| match service.shape(member.shape) {
            Shape::Structure(structure) => named(&structure.members, step),
            Shape::List(item) if step == EACH || step.parse::<usize>().is_ok() => Some(item),
            Shape::Map { value, .. } => Some(value),
            Shape::Document => Some(member),
            _ => None,
        })
    }
}

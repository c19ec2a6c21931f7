//! Which operations have the effect of which others. `catalog/implied.toml` explains the format.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::{Member, Op, Path, Shape};
use crate::recipes::ParamTest;

pub(super) const REVIEWED: &str = include_str!("../../../catalog/implied.toml");
pub(super) const BATCHES: &str = include_str!("../../../catalog/generated/batches.json");

pub(super) type Table = BTreeMap<String, Vec<Route>>;

/// An operation's reviewed routes replace its generated ones. A test shows that both files parse.
static ROUTES: LazyLock<Table> = LazyLock::new(|| {
    let mut routes: Table = serde_json::from_str(BATCHES).unwrap_or_default();
    routes.extend(toml::from_str::<Table>(REVIEWED).unwrap_or_default());
    routes
});

/// One way in which an operation has the effect of others.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Route {
    pub does: Vec<String>,
    pub(super) each: Option<Path>,
    #[serde(default)]
    pub(super) open_ended: bool,
    pub(super) when: Option<ParamTest>,
    pub(super) unless: Option<ParamTest>,
    #[serde(default)]
    pub(super) given: Vec<Path>,
    #[serde(default)]
    pub(super) maybe: bool,
    #[serde(default)]
    pub continues: bool,
    pub(super) names: Option<Vec<String>>,
    #[serde(default)]
    pub(super) with: BTreeMap<String, Origin>,
    #[serde(default)]
    pub(super) unknown: Vec<String>,
    #[serde(default)]
    pub(super) known_if: BTreeMap<String, ParamTest>,
}

/// Where a parameter of the implied call comes from.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Origin {
    Call(Path),
    /// `None` is the item itself.
    Item(Option<Path>),
    TargetName,
    /// The part of the target's name before its first `/`.
    TargetWhole,
    /// The rest.
    TargetPart,
    Absent,
    Unknown,
}

pub fn routes_of(op: Op) -> &'static [Route] {
    ROUTES.get(op.id()).map_or(&[], Vec::as_slice)
}

/// Each with the id of the operation that it starts from.
pub fn routes() -> impl Iterator<Item = (&'static str, &'static Route)> {
    ROUTES.iter().flat_map(|(via, routes)| routes.iter().map(move |route| (via.as_str(), route)))
}

impl Route {
    /// Whether it is something that the call does on its way, if asked, as an upload may set an ACL.
    pub fn is_optional(&self) -> bool {
        !self.given.is_empty()
    }

    /// Whether the member is listed as one that the implied call may have with any value.
    pub fn is_unknown(&self, member: &str) -> bool {
        !self.with.contains_key(member) && self.unknown.iter().any(|name| name == member || name == "*")
    }

    /// `via` is the operation that the route starts from, and `member` is one of the implied call's.
    pub(super) fn origin(&self, via: Op, member: &Member) -> Origin {
        let among = |members: &[Member]| {
            members.iter().find(|own| own.name == member.name).and_then(|own| own.name.parse().ok())
        };
        if self.is_unknown(&member.name) {
            return Origin::Unknown;
        }
        (self.with.get(&member.name).cloned())
            .or_else(|| among(self.item_members(via)).map(|path| Origin::Item(Some(path))))
            .or_else(|| among(via.input()).map(Origin::Call))
            .unwrap_or(if member.required { Origin::Unknown } else { Origin::Absent })
    }

    /// The members that `when`, `unless` and `given` are about: an item's, or else the call's.
    pub(super) fn scope(&self, via: Op) -> &'static [Member] {
        if self.each.is_some() { self.item_members(via) } else { via.input() }
    }

    fn item_members(&self, via: Op) -> &'static [Member] {
        let item = self.each.as_ref().and_then(|each| each.member(via.service, via.input()));
        match item.map(|item| via.service.shape(item.shape)) {
            Some(Shape::Structure(structure)) => &structure.members,
            _ => &[],
        }
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = |text: &str| text.parse::<Path>().map_err(|error| error.to_string());
        Ok(match text.as_str() {
            "@name" => Self::TargetName,
            "@whole" => Self::TargetWhole,
            "@part" => Self::TargetPart,
            "." => Self::Item(None),
            _ => match text.strip_prefix('.') {
                Some(inner) => Self::Item(Some(path(inner)?)),
                None => Self::Call(path(&text)?),
            },
        })
    }
}

//! The operations, services and classes that a rule can name as an `Action`.

use cedar_policy::pst;

use super::error::Fault;
use crate::catalog::{Class, Op};

/// What the name of an `Action` stands for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ActionName {
    Class(Class),
    Change,
    Service(String),
    Operation(String),
}

impl ActionName {
    pub fn parse(uid: &pst::EntityUID) -> Result<Self, Fault> {
        let name = uid.eid.as_str();
        let class = Class::ALL.into_iter().find(|class| class.name() == name);
        match (class, name.split_once(':')) {
            _ if uid.ty.to_string() != "Action" => Err(Fault::new(name, format!("write this as Action::{name:?}"))),
            (Some(class), _) => Ok(Self::Class(class)),
            (None, None) if name == "change" => Ok(Self::Change),
            (None, Some((service, "*"))) => Ok(Self::Service(service.to_owned())),
            (None, Some(_)) => Ok(Self::Operation(name.to_owned())),
            (None, None) => {
                let classes = Class::ALL.map(Class::name).join(", ");
                let choices = format!("`service:Operation`, `service:*` or one of change, {classes}");
                Err(Fault::new(format!("{name:?}"), format!("unknown action `{name}`; an action is {choices}")))
            }
        }
    }

    /// As `parse`, after `action ==`, where a group would never match.
    pub fn parse_exact(uid: &pst::EntityUID) -> Result<Self, Fault> {
        match Self::parse(uid)? {
            operation @ Self::Operation(_) => Ok(operation),
            _ => Err(Fault::new(uid.to_string(), format!("{uid} is a group of operations; write `action in {uid}`"))),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Class(class) => class.name().to_owned(),
            Self::Change => "change".to_owned(),
            Self::Service(service) => format!("{service}:*"),
            Self::Operation(id) => id.clone(),
        }
    }

    /// Whether it is the operation with this id, or its service.
    pub fn names(&self, id: &str) -> bool {
        match self {
            Self::Class(_) | Self::Change => false,
            Self::Service(service) => id.split_once(':').is_some_and(|(own, _)| own == service),
            Self::Operation(named) => named == id,
        }
    }

    pub fn selects(&self, op: Op, class: Class) -> bool {
        match self {
            Self::Class(named) => *named == class,
            Self::Change => class.is_change(),
            Self::Service(service) => op.service_names().any(|name| name == service),
            Self::Operation(id) => id == op.id(),
        }
    }
}

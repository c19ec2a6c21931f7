//! Finds the values in a structure that a name shows to be secrets, whatever its syntax.
//!
//! The name is the value's key (`{"token": …}`), a key further out (`{"token": {"S": …}}`), a sibling
//! (`{"Name": "token", "Value": …}`) or the item before it (`["--token", …]`).
//! A walker tells [`Pairs`] what it meets, and no tree is built.

use super::names::{Names, Telling, Values};
use crate::catalog::{Member, Service, Shape};

/// `T` is how the walker says where a value is.
pub(super) struct Pairs<'a, T> {
    names: &'a Names,
    values: &'a Values,
    model: Model<'a>,
    frames: Vec<Frame<'a>>,
    /// Structures nested beyond [`MAX_DEPTH`] count as part of the last frame.
    too_deep: usize,
    /// Values whose name may still come.
    waiting: Vec<Pair<'a, T>>,
    found: Vec<Pair<'a, T>>,
    /// The last value, if it was a command's option.
    option: Option<&'a [u8]>,
    /// Keys repeat, and a look here is cheaper than four regular expressions.
    roles: [(&'a [u8], Role); 64],
}

pub(super) struct Pair<'a, T> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub place: T,
    pub is_binary: bool,
}

/// Which keys are AWS's own members. The overlays have decided on those, so only other keys are names.
#[derive(Clone, Copy)]
pub(super) enum Model<'a> {
    NoKeys,
    /// As in XML, where a map's keys are text.
    AllKeys,
    /// With the members of the outermost structure.
    Members(&'a Service, &'a [Member]),
}

#[derive(Clone, Copy, Default)]
struct Frame<'a> {
    members: &'a [Member],
    /// What each item or entry is, in a list or a map.
    each: Option<&'a Member>,
    name: &'a [u8],
    telling: Telling,
    role: Role,
    /// As in `{"secrets": {"db": …}}`.
    is_collection: bool,
    first_waiting: usize,
}

/// What a key makes of its value.
#[derive(Clone, Copy, Default)]
struct Role {
    telling: Telling,
    names: bool,
    holds: bool,
    is_binary: bool,
    hides: bool,
}

const MAX_DEPTH: usize = 512;

impl<'a, T> Pairs<'a, T> {
    pub fn new(names: &'a Names, values: &'a Values, model: Model<'a>) -> Self {
        let (frames, waiting, found) = (Vec::new(), Vec::new(), Vec::new());
        let roles = [(&[][..], Role::default()); 64];
        Self { names, values, model, frames, too_deep: 0, waiting, found, option: None, roles }
    }

    /// A structure, map or list starts. An item of a list has no key.
    pub fn open(&mut self, key: Option<&'a [u8]>) {
        if self.frames.len() >= MAX_DEPTH {
            self.too_deep += 1;
            return;
        }
        let (role, member) = self.role(key);
        let (members, each) = match (self.model, member) {
            (Model::Members(_, members), _) if self.frames.is_empty() => (members, None),
            (Model::Members(service, _), Some(member)) => match service.shape(member.shape) {
                Shape::Structure(structure) => (structure.members.as_slice(), None),
                Shape::List(each) | Shape::Map { value: each, .. } => (&[][..], Some(each)),
                _ => (&[][..], None),
            },
            _ => (&[][..], None),
        };
        let (name, first_waiting) = (key.unwrap_or_default(), self.waiting.len());
        let is_collection =
            role.telling != Telling::No && self.names.collection.matches(name) || self.is_collected(key);
        self.frames.push(Frame { members, each, name, telling: role.telling, role, is_collection, first_waiting });
    }

    pub fn close(&mut self) {
        if self.too_deep > 0 {
            self.too_deep -= 1;
            return;
        }
        let Some(Frame { name, telling, role, first_waiting, .. }) = self.frames.pop() else { return };
        if telling != Telling::No {
            let secrets = self.waiting.drain(first_waiting..).filter(|it| self.values.is_secret(telling, it.value));
            self.found.extend(secrets.map(|pair| Pair { name, ..pair }));
        } else if !role.holds {
            self.waiting.truncate(first_waiting);
        }
    }

    pub fn value(&mut self, key: Option<&'a [u8]>, value: &'a [u8], place: T) {
        let (role, _) = self.role(key);
        let pair = Pair { name: key.unwrap_or_default(), value, place, is_binary: role.is_binary };
        let is_option = key.is_none() && value.starts_with(b"--") && !value.contains(&b'=') && !value.contains(&b' ');
        let option = std::mem::replace(&mut self.option, is_option.then_some(value));
        if let Some(name) = option.filter(|_| key.is_none() && !value.starts_with(b"-"))
            && self.values.is_secret(self.names.tell(name), value)
        {
            return self.found.push(Pair { name, ..pair });
        }
        let telling = if self.is_collected(key) { role.telling.max(Telling::Perhaps) } else { role.telling };
        if self.values.is_secret(telling, value) {
            return self.found.push(pair);
        }
        let told = match role {
            Role { names: true, .. } => self.role_of(value).telling,
            Role { hides: true, .. } if value.eq_ignore_ascii_case(b"true") => Telling::Surely,
            _ => Telling::No,
        };
        let Some(frame) = self.frames.last_mut() else { return };
        if told > frame.telling {
            (frame.name, frame.telling) = (if role.names { value } else { frame.name }, told);
        } else if role.holds {
            self.waiting.push(pair);
        }
    }

    /// Also closes what a text that was cut off left open.
    pub fn finish(mut self) -> Vec<Pair<'a, T>> {
        self.too_deep = 0;
        while !self.frames.is_empty() {
            self.close();
        }
        self.found
    }

    fn is_collected(&self, key: Option<&[u8]>) -> bool {
        self.frames.last().is_some_and(|frame| frame.is_collection)
            && key.is_some_and(|key| !self.names.reference.matches(key))
    }

    fn role(&mut self, key: Option<&'a [u8]>) -> (Role, Option<&'a Member>) {
        let Frame { members, each, telling, role: outer, .. } = self.frames.last().copied().unwrap_or_default();
        let Some(key) = key else {
            let holds = outer.holds || telling != Telling::No;
            return (Role { holds, is_binary: outer.is_binary, ..Role::default() }, each);
        };
        let is_named =
            |it: &&Member| it.name.as_bytes() == key || it.wire_name.as_deref().map(str::as_bytes) == Some(key);
        let (mut role, member) = (self.role_of(key), members.iter().find(is_named));
        if member.is_some() || matches!(self.model, Model::AllKeys) {
            role.telling = Telling::No;
        }
        (role, member.or(each))
    }

    fn role_of(&mut self, key: &'a [u8]) -> Role {
        let names = self.names;
        let slot = key.iter().take(32).fold(key.len(), |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
        let Some((known, role)) = self.roles.get_mut(slot % 64) else { return Role::default() };
        if *known != key {
            let holds = names.holding.matches(key);
            *known = key;
            *role = Role {
                telling: names.tell(key),
                names: names.naming.matches(key),
                holds,
                is_binary: holds && names.binary.matches(key),
                hides: names.hidden.matches(key),
            };
        }
        *role
    }
}

//! Where a walk over a message has got to.

use std::fmt;

use super::scalar;
use crate::catalog::Shape;
use crate::value::Value;
use crate::wire::error::{WireError, quoted};

/// A path from the top of the parameters. It lives on the stack and is spelled out only when something is wrong.
#[derive(Clone, Copy, Default)]
pub struct MemberPath<'p, 'a> {
    parent: Option<(&'p MemberPath<'p, 'a>, Step<'p>)>,
    /// What should be here, when a message is being rewritten. Null removes what is here.
    pub wanted: Option<&'a Value>,
}

#[derive(Clone, Copy)]
enum Step<'p> {
    Key(&'p str),
    Index(usize),
}

impl<'a> MemberPath<'_, 'a> {
    pub fn wanting(wanted: Option<&'a Value>) -> Self {
        Self { parent: None, wanted }
    }

    pub fn key<'c>(&'c self, key: &'c str) -> MemberPath<'c, 'a> {
        let wanted = self.wanted.map(|wanted| wanted.get(key).unwrap_or(&Value::Null));
        MemberPath { parent: Some((self, Step::Key(key))), wanted }
    }

    pub fn index(&self, index: usize) -> MemberPath<'_, 'a> {
        let wanted = self.wanted.map(|wanted| wanted.item(index).unwrap_or(&Value::Null));
        MemberPath { parent: Some((self, Step::Index(index))), wanted }
    }

    pub fn is_top(&self) -> bool {
        self.parent.is_none()
    }

    pub fn error(&self, fault: &str) -> WireError {
        let subject = if self.is_top() { "the body".to_owned() } else { quoted(&self.to_string()) };
        WireError::new(format_args!("{subject} {fault}"))
    }

    pub fn is_not(&self, shape: &Shape) -> WireError {
        self.error(&format!("must be {}", scalar::describe(shape)))
    }

    pub fn is_unknown(&self) -> WireError {
        self.error("is not a member that the catalog knows")
    }

    pub fn repeated(&self) -> WireError {
        self.error("is given more than once")
    }
}

impl fmt::Display for MemberPath<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some((parent, step)) = self.parent else { return Ok(()) };
        if !parent.is_top() {
            write!(f, "{parent}.")?;
        }
        match step {
            Step::Key(key) => f.write_str(key),
            Step::Index(index) => write!(f, "{index}"),
        }
    }
}

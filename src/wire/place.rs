//! Where a walk over a message has got to.

use std::fmt;

use super::error::{WireError, quoted};
use super::scalar;
use crate::catalog::Shape;
use crate::value::Value;

/// A path from the top of the parameters. It lives on the stack and is spelled out only when something is wrong.
#[derive(Clone, Copy, Default)]
pub struct Place<'p, 'a> {
    parent: Option<(&'p Place<'p, 'a>, Step<'p>)>,
    /// What should be here, when a message is being rewritten. Null removes what is here.
    pub wanted: Option<&'a Value>,
}

#[derive(Clone, Copy)]
enum Step<'p> {
    Key(&'p str),
    Index(usize),
}

impl<'a> Place<'_, 'a> {
    pub fn wanting(wanted: Option<&'a Value>) -> Self {
        Self { parent: None, wanted }
    }

    pub fn key<'c>(&'c self, key: &'c str) -> Place<'c, 'a> {
        let wanted = self.wanted.map(|wanted| wanted.get(key).unwrap_or(&Value::Null));
        Place { parent: Some((self, Step::Key(key))), wanted }
    }

    pub fn index(&self, index: usize) -> Place<'_, 'a> {
        let wanted = self.wanted.map(|wanted| wanted.item(index).unwrap_or(&Value::Null));
        Place { parent: Some((self, Step::Index(index))), wanted }
    }

    pub fn is_top(&self) -> bool {
        self.parent.is_none()
    }

    pub fn refusal(&self, fault: &str) -> WireError {
        let subject = if self.is_top() { "the body".to_owned() } else { quoted(&self.to_string()) };
        WireError::new(format_args!("{subject} {fault}"))
    }

    pub fn is_not(&self, shape: &Shape) -> WireError {
        self.refusal(&format!("must be {}", scalar::describe(shape)))
    }

    pub fn is_unknown(&self) -> WireError {
        self.refusal("is not a member that the catalog knows")
    }

    pub fn repeated(&self) -> WireError {
        self.refusal("is given more than once")
    }
}

impl fmt::Display for Place<'_, '_> {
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

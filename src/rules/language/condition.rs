//! A rule's `when` and `unless` clauses, as logic over tests whose answer may not be known.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use cedar_policy::Expression;
use cedar_policy::pst::{BinaryOp, Clause, Expr, Literal, UnaryOp, Var};
use serde::Serialize;

use super::error::Fault;
use super::inputs::{self, Input};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    Yes,
    No,
    /// Cedar could not evaluate it, or a parameter has no exact Cedar value.
    Error,
    Unknown(Gap),
}

/// Why something is not known. A later one outweighs an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Gap {
    /// No reviewed recipe reads it.
    Unchecked,
    Failed,
    /// It was not looked up, or it is masked.
    Unread,
}

#[derive(Debug)]
pub enum Condition {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    If(Box<[Self; 3]>),
    Test(Arc<Test>),
}

/// A boolean expression with no logic at its top, which Cedar evaluates whole.
#[derive(Debug)]
pub struct Test {
    pub tree: Expr,
    /// The whole test, or where there are `choices`, what must be one of them. Tests that have the same one share it.
    pub expression: Arc<Expression>,
    /// The strings of `["a", "b"].contains(x)`, or the one of `x == "a"`. Cedar then works out `x` once for many tests.
    pub choices: Option<HashSet<String>>,
    /// It names a principal, an action or a resource. Those take longer to build than a test does to run.
    pub has_entities: bool,
    pub inputs: BTreeSet<Input>,
}

/// What has been compiled so far, by its text. Rules repeat it often.
#[derive(Default)]
pub struct Tests {
    tests: HashMap<String, Arc<Test>>,
    expressions: HashMap<String, Arc<Expression>>,
}

impl Condition {
    pub fn of(clauses: &[Clause], tests: &mut Tests) -> Result<Self, Fault> {
        let clause = |clause: &Clause| match clause {
            Clause::When(tree) => Self::new(tree, tests),
            Clause::Unless(tree) => Ok(Self::Not(Box::new(Self::new(tree, tests)?))),
        };
        clauses.iter().map(clause).collect::<Result<_, _>>().map(Self::All)
    }

    /// Cedar's answer where every test has one. Otherwise the answer that holds whatever the unknown tests would say.
    pub fn truth(&self, answer: &impl Fn(&Test) -> Truth) -> Truth {
        match self {
            Self::Test(test) => answer(test),
            Self::All(parts) => Self::first(parts, Truth::No, answer),
            Self::Any(parts) => Self::first(parts, Truth::Yes, answer),
            Self::Not(part) => !part.truth(answer),
            Self::If(parts) => {
                let [question, then, otherwise] = parts.as_ref();
                match question.truth(answer) {
                    Truth::Yes => then.truth(answer),
                    Truth::No => otherwise.truth(answer),
                    open => open,
                }
            }
        }
    }

    pub fn inputs(&self) -> BTreeSet<Input> {
        match self {
            Self::Test(test) => test.inputs.clone(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::inputs).collect(),
            Self::Not(part) => part.inputs(),
            Self::If(parts) => parts.iter().flat_map(Self::inputs).collect(),
        }
    }

    /// Refuses a test that lets a call through because of one item in a list, whatever else the list holds.
    /// `permits` is the answer that helps the call, or `None` where either might.
    pub fn refuse_loose_sets(&self, permits: Option<bool>) -> Result<(), Fault> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().try_for_each(|part| part.refuse_loose_sets(permits)),
            Self::Not(part) => part.refuse_loose_sets(permits.map(|answer| !answer)),
            Self::If(parts) => parts
                .iter()
                .zip([None, permits, permits])
                .try_for_each(|(part, permits)| part.refuse_loose_sets(permits)),
            Self::Test(test) if permits == Some(false) && seeks_one_item(&test.tree) => Ok(()),
            Self::Test(test) if inputs::anywhere(&test.tree, seeks_one_item) => Err(Fault::new(
                ".contains",
                "this would permit the call whatever else is in the list; \
                 write `[\"allowed\", ...].containsAll(context.params...)` instead",
            )),
            Self::Test(_) => Ok(()),
        }
    }

    fn new(tree: &Expr, tests: &mut Tests) -> Result<Self, Fault> {
        let mut part = |tree: &Expr| Self::new(tree, tests);
        Ok(match tree {
            Expr::BinaryOp { op: BinaryOp::And, left, right } => Self::All(vec![part(left)?, part(right)?]),
            Expr::BinaryOp { op: BinaryOp::Or, left, right } => Self::Any(vec![part(left)?, part(right)?]),
            Expr::UnaryOp { op: UnaryOp::Not, expr } => Self::Not(Box::new(part(expr)?)),
            Expr::IfThenElse { cond, then_expr, else_expr } => {
                Self::If(Box::new([part(cond)?, part(then_expr)?, part(else_expr)?]))
            }
            _ => Self::Test(tests.compile(tree)?),
        })
    }

    /// Goes from left to right until a part gives the `decisive` answer.
    fn first(parts: &[Self], decisive: Truth, answer: &impl Fn(&Test) -> Truth) -> Truth {
        let mut gap = None;
        for part in parts {
            match part.truth(answer) {
                Truth::Unknown(found) => gap = gap.max(Some(found)),
                // An unknown test may be the guard that would have kept this one from running.
                Truth::Error => return gap.map_or(Truth::Error, Truth::Unknown),
                truth if truth == decisive => return decisive,
                _ => {}
            }
        }
        gap.map_or(!decisive, Truth::Unknown)
    }
}

impl std::ops::Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Yes => Self::No,
            Self::No => Self::Yes,
            open => open,
        }
    }
}

impl Tests {
    fn compile(&mut self, tree: &Expr) -> Result<Arc<Test>, Fault> {
        let text = tree.to_string();
        if let Some(test) = self.tests.get(&text) {
            return Ok(Arc::clone(test));
        }
        let (choices, evaluated) = one_of(tree).map_or((None, tree), |(choices, item)| (Some(choices), item));
        let expression = match self.expressions.entry(evaluated.to_string()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let expression = new.key().parse().map_err(|error| Fault::new("", format!("{error}")))?;
                new.insert(Arc::new(expression)).clone()
            }
        };
        let has_entities = inputs::anywhere(tree, is_entity);
        let test = Arc::new(Test { tree: tree.clone(), expression, choices, has_entities, inputs: inputs::of(tree)? });
        self.tests.insert(text, Arc::clone(&test));
        Ok(test)
    }
}

fn one_of(tree: &Expr) -> Option<(HashSet<String>, &Expr)> {
    let Expr::BinaryOp { op, left, right } = tree else { return None };
    let (choices, item) = match (op, left.as_ref()) {
        (BinaryOp::Contains, Expr::Set(items)) => (items.as_slice(), right),
        (BinaryOp::Eq, _) => (std::slice::from_ref(right), left),
        _ => return None,
    };
    Some((choices.iter().map(|choice| inputs::text(choice).map(str::to_owned)).collect::<Option<_>>()?, item))
}

fn is_entity(tree: &Expr) -> bool {
    matches!(tree, Expr::Var(Var::Principal | Var::Action | Var::Resource) | Expr::Literal(Literal::EntityUID(_)))
}

/// True of a test that adding items to one of the call's lists can only help to pass.
fn seeks_one_item(tree: &Expr) -> bool {
    let is_list = |tree: &Expr| !matches!(tree, Expr::Set(_)) && inputs::anywhere(tree, inputs::is_parameter);
    match tree {
        Expr::BinaryOp { op: BinaryOp::Contains | BinaryOp::ContainsAll, left, .. } => is_list(left),
        Expr::BinaryOp { op: BinaryOp::ContainsAny, left, right } => is_list(left) || is_list(right),
        _ => false,
    }
}

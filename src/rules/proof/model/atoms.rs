//! One test of a rule as a formula, by Cedar's symbolic compiler.
//!
//! A test does not type-check without the guards before it. So each thing that it reads is first replaced by a slot
//! of `context`, which the schema calls required and whose term may still be none.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use cedar_policy::pst::{BinaryOp, Expr, Literal, PatternElem, Var};
use cedar_policy::{Policy, RequestEnv, Schema};
use cedar_policy_symcc::{CompiledPolicy, SymEnv, never_errors_asserts, never_matches_asserts, term_factory};
use serde_json::{Value as Json, json};

use super::formula::Term;
use super::truth::Truth;
use super::unknowns::Hint;
use crate::rules::language::inputs;

/// A test over slots.
pub struct Atom {
    text: String,
    pub reads: Vec<Read>,
    pub hints: BTreeSet<Hint>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Value(Var, Vec<String>),
    /// The whole path, and how much of it comes before the `has`.
    Has(Var, Vec<String>, usize),
    Tag(String),
    HasTag(String),
}

/// What a [`Read`] comes to.
pub struct Slot {
    /// In Cedar's JSON schema format.
    pub kind: Json,
    /// Otherwise reading it is an error.
    pub is_there: Term,
    pub value: Term,
}

#[derive(Default)]
pub struct Compiler {
    /// By the types of the slots.
    schemas: HashMap<String, (Schema, SymEnv)>,
    compiled: BTreeMap<(String, Vec<Term>), Option<Truth>>,
}

impl Atom {
    /// `None` for a test that computes a tag's key, or uses an entity as a value.
    pub fn of(tree: &Expr) -> Option<Self> {
        let mut atom = Self { text: String::new(), reads: Vec::new(), hints: BTreeSet::new() };
        atom.text = atom.rewritten(tree)?.to_string();
        Some(atom)
    }

    fn rewritten(&mut self, tree: &Expr) -> Option<Arc<Expr>> {
        let owned = |names: Vec<&str>| Vec::from_iter(names.into_iter().map(str::to_owned));
        let is_agent = |tree: &Expr| *tree == Expr::Var(Var::Principal);
        Some(Arc::new(match tree {
            // An agent is as good as its name, and is in no group.
            Expr::Var(Var::Principal) => self.slot(Read::Value(Var::Principal, vec!["name".to_owned()])),
            Expr::Literal(Literal::EntityUID(uid)) if uid.ty.to_string() == "Agent" => {
                return self.rewritten(&Expr::Literal(Literal::String(uid.eid.clone())));
            }
            Expr::BinaryOp { op: BinaryOp::In, left, right } if is_agent(left) => {
                let op = if matches!(**right, Expr::Set(_)) { BinaryOp::Contains } else { BinaryOp::Eq };
                Expr::BinaryOp { op, left: self.rewritten(right)?, right: self.rewritten(left)? }
            }
            // Cedar lets an entity be compared with any value, and an agent is never equal to a string.
            Expr::BinaryOp { left, right, .. } if is_of_agents(left) != is_of_agents(right) => return None,
            Expr::Literal(Literal::EntityUID(_)) => return None,
            Expr::Literal(literal) => {
                self.hints.extend(match literal {
                    Literal::Long(number) => Some(Hint::Number(*number)),
                    Literal::String(text) => Some(Hint::Text(vec![text.to_string()])),
                    _ => None,
                });
                tree.clone()
            }
            Expr::GetAttr { .. } => {
                let (variable, names) = inputs::chain(tree)?;
                self.slot(Read::Value(variable.clone(), owned(names)))
            }
            Expr::HasAttr { expr, attrs } => {
                let (variable, mut names) = inputs::chain(expr)?;
                let before = names.len();
                names.extend(attrs.iter().map(|name| name.as_str()));
                self.slot(Read::Has(variable.clone(), owned(names), before))
            }
            Expr::BinaryOp { op: op @ (BinaryOp::HasTag | BinaryOp::GetTag), left, right } => {
                let key = inputs::text(right).filter(|_| **left == Expr::Var(Var::Resource))?.to_owned();
                self.slot(if *op == BinaryOp::HasTag { Read::HasTag(key) } else { Read::Tag(key) })
            }
            Expr::BinaryOp { op, left, right } => {
                Expr::BinaryOp { op: *op, left: self.rewritten(left)?, right: self.rewritten(right)? }
            }
            Expr::UnaryOp { op, expr } => Expr::UnaryOp { op: *op, expr: self.rewritten(expr)? },
            Expr::Like { expr, pattern } => {
                let letter = |it: &PatternElem| if let PatternElem::Char(letter) = it { Some(*letter) } else { None };
                let pieces = pattern.split(|it| *it == PatternElem::Wildcard);
                self.hints.insert(Hint::Text(pieces.map(|it| it.iter().filter_map(letter).collect()).collect()));
                Expr::Like { expr: self.rewritten(expr)?, pattern: pattern.clone() }
            }
            Expr::IfThenElse { cond, then_expr, else_expr } => Expr::IfThenElse {
                cond: self.rewritten(cond)?,
                then_expr: self.rewritten(then_expr)?,
                else_expr: self.rewritten(else_expr)?,
            },
            Expr::Set(items) => Expr::Set(items.iter().map(|item| self.rewritten(item)).collect::<Option<_>>()?),
            _ => return None,
        }))
    }

    fn slot(&mut self, read: Read) -> Expr {
        let at = self.reads.iter().position(|known| *known == read).unwrap_or(self.reads.len());
        self.reads.extend((at == self.reads.len()).then_some(read));
        Expr::GetAttr { expr: Arc::new(Expr::Var(Var::Context)), attr: slot_name(at).into() }
    }
}

fn is_of_agents(tree: &Expr) -> bool {
    match tree {
        Expr::Var(Var::Principal) | Expr::Literal(Literal::EntityUID(_)) => true,
        Expr::Set(items) => items.iter().any(|item| is_of_agents(item)),
        Expr::IfThenElse { then_expr, else_expr, .. } => is_of_agents(then_expr) || is_of_agents(else_expr),
        _ => false,
    }
}

impl Compiler {
    /// `slots` are those of the atom's reads. `None` if the compiler refuses it.
    pub fn truth(&mut self, atom: &Atom, slots: Vec<Slot>) -> Option<Truth> {
        let (kinds, terms): (Vec<_>, Vec<_>) =
            slots.into_iter().map(|slot| (slot.kind, term_factory::if_true(slot.is_there, slot.value))).unzip();
        let key = (atom.text.clone(), terms);
        if let Some(known) = self.compiled.get(&key) {
            return known.clone();
        }
        let truth = self.policy(&atom.text, kinds, key.1.clone()).and_then(|policy| {
            // Each of these ends with what it wants to rule out. The rest is about groups of entities, and there are none.
            let yes = never_matches_asserts(&policy).asserts().last()?.clone();
            Some(Truth::known(yes, never_errors_asserts(&policy).asserts().last()?.clone()))
        });
        self.compiled.insert(key, truth.clone());
        truth
    }

    /// A policy with this condition, whose context has `terms` as its slots. It may read those that `kinds` are given for.
    pub fn policy(&mut self, condition: &str, kinds: Vec<Json>, terms: Vec<Term>) -> Option<CompiledPolicy> {
        let request = RequestEnv::new("E".parse().ok()?, r#"Action::"a""#.parse().ok()?, "E".parse().ok()?);
        let attributes = Json::Object(kinds.into_iter().enumerate().map(|(at, kind)| (slot_name(at), kind)).collect());
        let key = attributes.to_string();
        if !self.schemas.contains_key(&key) {
            let context = json!({ "type": "Record", "attributes": attributes });
            let action =
                json!({ "appliesTo": { "principalTypes": ["E"], "resourceTypes": ["E"], "context": context } });
            let schema = json!({ "": { "entityTypes": { "E": {} }, "actions": { "a": action } } });
            let schema = Schema::from_json_value(schema).ok()?;
            let environment = SymEnv::new(&schema, &request).ok()?;
            self.schemas.insert(key.clone(), (schema, environment));
        }
        let (schema, environment) = self.schemas.get(&key)?;
        let mut environment = environment.clone();
        let slots = terms.into_iter().enumerate().map(|(at, term)| (slot_name(at).into(), term));
        environment.request.context = term_factory::record_of(slots);
        let policy =
            Policy::parse(None, format!("permit (principal, action, resource) when {{ {condition} }};")).ok()?;
        CompiledPolicy::compile_with_custom_symenv(&policy, &request, schema, environment).ok()
    }
}

pub fn slot_name(at: usize) -> String {
    format!("v{at}")
}

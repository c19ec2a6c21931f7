//! The data on effects, against the catalog's models.

use std::mem::discriminant;

use super::route::{BATCHES, Origin, REVIEWED, Route, Table};
use super::routes;
use crate::catalog::{self, Member, Op, Shape};

/// Whether a rule that reads a member of the second finds the same thing in the first.
fn fits((via, given): (Op, &Member), (op, wanted): (Op, &Member), depth: usize) -> bool {
    let inner = |given, wanted| depth > 4 || fits((via, given), (op, wanted), depth + 1);
    match (via.service.shape(given.shape), op.service.shape(wanted.shape)) {
        (Shape::Structure(given), Shape::Structure(wanted)) => (wanted.members.iter())
            .all(|wanted| given.members.iter().any(|given| given.name == wanted.name && inner(given, wanted))),
        (Shape::List(given), Shape::List(wanted)) => inner(given, wanted),
        (Shape::Map { value: given, .. }, Shape::Map { value: wanted, .. }) => inner(given, wanted),
        (_, Shape::List(wanted)) => depth == 0 && inner(given, wanted),
        (given, wanted) => discriminant(given) == discriminant(wanted),
    }
}

fn problems(via: Op, route: &Route) -> Vec<String> {
    let mut problems = Vec::new();
    let mut require = |holds: bool, what: &str| problems.extend((!holds).then(|| format!("{via:?}: {what}")));
    let item = route.each.as_ref().map(|each| each.member(via.service, via.input()));
    require(item.is_none_or(|item| item.is_some()), "each");
    for path in route.when.iter().chain(&route.unless).map(|test| &test.path).chain(&route.given) {
        let is_any_list = path.to_string() == "*.*";
        require(is_any_list || path.member(via.service, route.scope(via)).is_some(), &path.to_string());
    }
    for test in route.known_if.values() {
        require(test.path.member(via.service, via.input()).is_some(), &test.path.to_string());
    }
    for name in route.names.iter().flatten() {
        require(via.input().iter().any(|member| member.name == *name), name);
    }
    let ops: Vec<_> = route.does.iter().filter_map(|id| catalog::operation(id)).collect();
    require(!ops.is_empty() && ops.len() == route.does.len() && !ops.contains(&via), "does");
    for name in route.with.keys().chain(&route.unknown).chain(route.known_if.keys()).filter(|name| *name != "*") {
        require(ops.iter().flat_map(|op| op.input()).any(|member| member.name == *name), name);
    }
    for (op, member) in ops.iter().flat_map(|op| op.input().iter().map(|member| (*op, member))) {
        let given = match route.origin(via, member) {
            Origin::Call(path) => path.member(via.service, via.input()),
            Origin::Item(Some(path)) => path.member(via.service, route.scope(via)),
            Origin::Item(None) => item.flatten(),
            _ => continue,
        };
        require(given.is_some_and(|given| fits((via, given), (op, member), 0)), &format!("{op:?} {}", member.name));
    }
    problems
}

#[test]
fn every_route_fits_the_models() {
    assert!(toml::from_str::<Table>(REVIEWED).unwrap().len() > 50);
    assert!(serde_json::from_str::<Table>(BATCHES).unwrap().len() > 150);
    let check = |(via, route)| catalog::operation(via).map_or(vec![via.to_owned()], |via| problems(via, route));
    assert_eq!(routes().flat_map(check).collect::<Vec<_>>(), [""; 0]);
}

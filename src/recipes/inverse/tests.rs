//! Every reviewed inverse against AWS's models.

use super::format::{FILES, load};
use crate::catalog;
use crate::recipes::format::embedded;

#[test]
fn each_file_names_only_what_its_service_has() {
    for service in FILES.files().filter_map(|file| file.path().file_stem()?.to_str()).filter(|it| *it != "_common") {
        let (inverses, model) = (load(service).unwrap(), catalog::service(service).unwrap());
        let settings = || inverses.settings.values();
        let changers = settings().flat_map(|it| &it.by).flat_map(|by| &by.operations);
        for name in changers.chain(inverses.never.keys()).chain(inverses.partly.keys()) {
            assert!(model.operation(name).is_some_and(|op| op.possible_classes().is_change()), "{service}:{name}");
        }
        let deletes = inverses.resources.values().filter_map(|it| it.delete.as_ref());
        for spec in settings().flat_map(|it| it.put.iter().chain(&it.remove)).chain(deletes) {
            let op = spec.op(service).unwrap_or_else(|| panic!("{service}:{}", spec.call));
            for member in spec.with.keys().filter(|member| *member != "...") {
                assert!(op.input().iter().any(|it| it.name == *member), "{service}:{} {member}", spec.call);
            }
        }
        for (name, resource) in &inverses.resources {
            assert!(embedded::recipe(service).unwrap().types.contains_key(name), "{service}:{name}");
            let mut listed = resource.has.keys().chain(resource.holds.keys());
            assert!(listed.all(|setting| inverses.settings.contains_key(setting)), "{service}:{name}");
        }
    }
}

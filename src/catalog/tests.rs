use super::*;

#[test]
fn every_service_loads_and_every_operation_has_a_class() {
    assert_eq!(names().count(), 458);
    let ops: Vec<Op> = names().flat_map(|name| service(name).expect(name).ops()).collect();
    assert_eq!(ops.len(), 20_838);
    for op in ops {
        assert_eq!(operation(op.id()), Some(op));
        assert_ne!(op.model.classes, Classes::default(), "{op:?}");
    }
}

#[test]
fn a_signing_name_finds_every_service_that_uses_it() {
    let services = |name| signed_as(name).map(|service| service.name.as_str()).collect::<Vec<_>>();
    assert_eq!(services("rds"), ["docdb", "neptune", "rds"]);
    assert_eq!(services("s3express"), ["s3", "s3control"]);
    assert_eq!(services("monitoring"), ["cloudwatch"]);
    assert!(services("nosuch").is_empty());
}

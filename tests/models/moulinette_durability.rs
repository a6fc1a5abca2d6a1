//! A scenario that loses data is never verified, and its report says why it had to.

use crate::support::{create_options, parse_scenario};
use rpstar_models::{CheckResult, Verdict};
use rpstar_properties::Property;

fn check_table(settings: &str) -> CheckResult {
    parse_scenario(&format!("protocol = 'moulinette'\nservers = 3\n{settings}")).check(&create_options())
}

fn list_violated(result: &CheckResult) -> Vec<Property> {
    result.list_violated().map(|it| it.property).collect()
}

#[test]
fn losing_the_only_holder_violates_durability_and_convergence() {
    let result =
        check_table("leaders = [1, 2]\nrepeat = true\ncopies = { a = [1, 0, 0] }\nfaults = { lost_servers = 1 }");
    assert_eq!(list_violated(&result), [Property::Durability, Property::CopiesConverge]);
    assert_eq!(result.notes, ["`a` can start on only 1 of the servers, which lost_servers = 1 can all lose"]);
}

#[test]
fn losing_every_disk_loses_an_acknowledged_write() {
    let result = check_table("leaders = []\nclients = [['put a 1']]\nfaults = { lost_servers = 3 }");
    assert_eq!(list_violated(&result), [Property::NoLostWrite, Property::Durability, Property::RequestsAnswered]);
    assert_eq!(result.notes, ["lost_servers = 3 exceeds what redundancy = 2 tolerates, which is 1"]);
}

#[test]
fn two_replacements_lose_data_only_if_the_operator_ignores_status() {
    let check = |obeys_status| {
        let faults = format!("faults = {{ lost_servers = 2, obey_status = {obeys_status} }}");
        check_table(&format!("leaders = []\nreplace = true\ncopies = {{ a = [1, 1, 0] }}\n{faults}"))
    };
    let careful = check(true);
    assert_eq!((careful.verdict, careful.notes.len()), (Verdict::Verified, 0));
    assert_eq!(list_violated(&check(false)), [Property::Durability, Property::ReplacementServes]);
}

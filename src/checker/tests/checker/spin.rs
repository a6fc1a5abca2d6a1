//! Three protocols, each in a live and a broken variant, written as actors and in Promela.
//!
//! SPIN runs if it is installed. With `RPSTAR_REQUIRE_TOOLS` set, as in CI, it is required.

use crate::test_actor::{Event, TestActor, build_actors, create_search, get_outcome, on_values};
use rpstar_checker::faulty::{Faults, Faulty, Network};
use rpstar_checker::{Claim, Condition, Outcome};
use std::process::Command;

fn spin_verdict(promela: &str, broken: bool) -> Option<Outcome> {
    if Command::new("spin").arg("-V").output().is_err() {
        assert!(std::env::var_os("RPSTAR_REQUIRE_TOOLS").is_none(), "spin is not installed");
        return None;
    }
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("model.pml"), promela).unwrap();
    let define = if broken { "-DBROKEN" } else { "-DLIVE" };
    let script = format!(
        "spin {define} -a model.pml && cc -w -DNOREDUCE -DNFAIR=3 -DMEMLIM=512 -o pan pan.c && ./pan -a -f -w16"
    );
    let output = Command::new("sh").args(["-c", &script]).current_dir(&directory).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    if text.contains("errors: 1") && text.contains("acceptance cycle (at depth") {
        return Some(Outcome::Violated);
    }
    assert!(text.contains("errors: 0") && !text.contains("too small") && !text.contains("not completed"), "{output:?}");
    Some(Outcome::Holds)
}

fn assert_equal_verdicts(promela: &str, model: fn(bool) -> Faulty<TestActor>) {
    for (broken, expected) in [(false, Outcome::Holds), (true, Outcome::Violated)] {
        assert_eq!(get_outcome(&create_search(model(broken)).run(), "it"), expected);
        assert_eq!(spin_verdict(promela, broken).unwrap_or(expected), expected);
    }
}

#[test]
fn retransmission() {
    assert_equal_verdicts(include_str!("promela/retransmission.pml"), |broken| {
        let actors = build_actors(2, move |event, context| match (context.id, event) {
            (0, Event::Message(_)) => {
                *context.state = 1;
                context.out.cancel_timer(0);
            }
            (0, _) if broken => context.send(1, 0),
            (0, _) => {
                context.send(1, 0);
                context.set_timer(0);
            }
            (_, Event::Message(_)) => context.send(0, 0),
            _ => {}
        });
        let faults = Faults { drops: 2, ..Faults::default() };
        Faulty::new(actors, faults, ()).claim(Claim::eventually("it", on_values(1, |sender| sender == [1])))
    });
}

#[test]
fn token_ring() {
    const TOKEN: u32 = 0;
    const REQUEST: u32 = 1;
    const WAITING: u32 = 1;
    const SERVED: u32 = 2;
    assert_equal_verdicts(include_str!("promela/token_ring.pml"), |broken| {
        let actors = build_actors(3, move |event, context| match event {
            Event::Start(_) if context.id == 0 => {
                [(0, TOKEN), (2, REQUEST)].into_iter().for_each(|(to, it)| context.send(to, it))
            }
            Event::Message(REQUEST) => *context.state = WAITING,
            Event::Message(_) => {
                *context.state = if *context.state == WAITING { SERVED } else { *context.state };
                context.send(if broken && context.id == 1 { 0 } else { (context.id + 1) % 3 }, TOKEN);
            }
            _ => {}
        });
        let requested = Condition::<Faulty<TestActor>>::any_message(|envelope| envelope.msg == REQUEST);
        let served = on_values(3, |nodes| nodes[2] == SERVED);
        Faulty::new(actors, Faults::default(), ()).claim(Claim::leads_to("it", requested, served))
    });
}

#[test]
fn election() {
    assert_equal_verdicts(include_str!("promela/election.pml"), |broken| {
        let actors = build_actors(3, move |event, context| match (event, context.id as u32, (context.id + 1) % 3) {
            (Event::Start(_), id, next) => context.send(next, id),
            (Event::Message(candidate), id, _) if candidate == id => *context.state = 1,
            (Event::Message(candidate), id, next) if broken || candidate > id => context.send(next, candidate),
            _ => {}
        });
        let one_leader = on_values(3, |nodes| nodes.iter().sum::<u32>() == 1);
        let faults = Faults { network: Network::Fifo, ..Faults::default() };
        Faulty::new(actors, faults, ()).claim(Claim::eventually_always("it", one_leader))
    });
}

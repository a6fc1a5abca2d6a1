//! A run in the Informal Trace Format (ITF) of Apalache and Quint.

use crate::family::Family;
use crate::model::{Model, ModelState, StepFormatter};
use rpstar_checker::{Run, Tail};
use rpstar_properties::Property;
use serde_json::{Value, json};
use stateright::actor::{Envelope, Id};

fn encode_id(id: Id) -> Value {
    json!({"#bigint": usize::from(id).to_string()})
}

pub fn convert_to_itf<F: Family>(
    formatter: &StepFormatter<F>,
    run: &Run<Model<F>>,
    tail: Tail,
    violated: &[Property],
) -> Value {
    let encode_envelope = |state: &ModelState<F>, Envelope { src, dst, msg }: &Envelope<_>| json!({"from": encode_id(*src), "to": encode_id(*dst), "message": formatter.format_message(state, *dst, msg)});
    let encode_state = |(index, state): (usize, &ModelState<F>)| {
        let encode_actor = |id| {
            let actor_state = formatter.format_actor_state(state, id).unwrap_or_default();
            json!([encode_id(id), {"name": formatter.format_name(state, id), "holds": actor_state}])
        };
        let action =
            index.checked_sub(1).map(|before| formatter.format_action(&run.states[before], &run.actions[before]));
        json!({
            "#meta": {"index": index},
            "action": action.as_deref().unwrap_or("init"),
            "actors": {"#map": Vec::from_iter((0..state.actors.len()).map(Id::from).map(encode_actor))},
            "network": Vec::from_iter(state.network.iter().map(|it| encode_envelope(state, it))),
        })
    };
    let mut trace = json!({
        "#meta": {
            "format": "ITF",
            "source": formatter.title,
            "status": if violated.is_empty() { "ok" } else { "violation" },
            "violated": Vec::from_iter(violated.iter().map(|property| property.name())).join(", "),
        },
        "vars": ["action", "actors", "network"],
        "states": Vec::from_iter(run.states.iter().enumerate().map(encode_state)),
    });
    // The loop ends in the last state. A dead end repeats that state alone.
    match tail {
        Tail::Cycle { start } => trace["loop"] = start.into(),
        Tail::DeadEnd => trace["loop"] = run.actions.len().into(),
        Tail::Unsafe => {}
    }
    trace
}

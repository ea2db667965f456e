use std::time::Duration;

use super::*;

/// Stands in for the server: notes each route, and decodes the request if it is for that route.
#[derive(Default)]
struct Receiver {
    request: Option<Request>,
    verbs: Vec<Verb>,
    decoded: Vec<Action>,
}

impl Routes for Receiver {
    fn add<B: DeserializeOwned>(
        &mut self,
        route: Route,
        _summary: &'static str,
        to_action: fn(String, B) -> Result<Action>,
    ) {
        self.verbs.push(route.verb);
        if let Some(request) = &self.request
            && request.route == route
        {
            let body = serde_json::from_str(&request.body.to_string()).unwrap();
            self.decoded
                .push(to_action(request.id.clone(), body).unwrap());
        }
    }
}

#[test]
fn every_verb_has_one_route() {
    let mut receiver = Receiver::default();
    add_routes(&mut receiver);
    receiver.verbs.sort();
    // A served store has no runs on Temporal.
    receiver.verbs.extend([Verb::Send, Verb::MapWaits]);
    let routed: Vec<_> = receiver.verbs.into_iter().map(Verb::word).collect();
    assert_eq!(routed, Verb::WORDS);
}

#[test]
fn an_action_arrives_as_it_was_sent() {
    let gate = || GateId("g1".into());
    let run = || RunId("r1".into());
    let text = |text: &str| Some(text.to_owned());
    let exact_numbers = "[1.10, 1e3, -0, 123456789012345678901234567890]";
    let value = || Some(serde_json::from_str(exact_numbers).unwrap());
    let vote = || Vote {
        gate: gate(),
        value: value(),
        comment: text("why"),
        seen: text("rev"),
    };
    let actions = [
        Action::Answer(vote()),
        Action::Reject(vote()),
        Action::Extend {
            gate: gate(),
            by: Duration::from_millis(90_500),
            comment: text("why"),
        },
        Action::AskAgain {
            gate: gate(),
            profile: text("critic"),
            hint: text("look again"),
        },
        Action::Cancel {
            run: run(),
            gate: Some(gate()),
            comment: text("why"),
        },
        Action::Rerun {
            run: run(),
            params: value(),
            critique: text("why"),
        },
        Action::Retry {
            run: run(),
            comment: text("why"),
        },
        Action::Repin {
            run: run(),
            seen: text("rev"),
            comment: text("why"),
        },
        Action::Resolve {
            run: run(),
            happened: true,
            output: value(),
            seen: text("rev"),
            comment: text("why"),
        },
    ];
    for action in actions {
        let mut receiver = Receiver {
            request: Some(request(action.clone()).unwrap()),
            ..Receiver::default()
        };
        add_routes(&mut receiver);
        assert_eq!(receiver.decoded, [action]);
    }
}

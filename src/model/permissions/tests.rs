use std::path::Path;

use super::*;
use crate::model::{Actor, Code, Offers, RunRecord, Verb, Who};

fn alice_with(scopes: &[Scope]) -> Permissions {
    Permissions {
        holder: "alice".into(),
        scopes: scopes.to_vec(),
    }
}

fn allowed_actions(scopes: &[Scope], started_by: &str) -> String {
    let permissions = alice_with(scopes);
    let mut allowed = Verb::WORDS.to_vec();
    allowed.retain(|word| {
        let verb = word.parse().unwrap();
        permissions.check_action(verb, started_by).is_ok()
    });
    allowed.join(" ")
}

#[test]
fn each_scope_allows_its_own_actions() {
    let repairs =
        "cancel retry repin extend resolve ask_again continue dismiss reassign send map_waits";
    // The scope, what it allows on someone else's run, and on one's own.
    let cases = [
        (Scope::Read, "", ""),
        (Scope::Ask, "", "cancel"),
        (
            Scope::Decide,
            "answer reject hand_back",
            "answer reject hand_back",
        ),
        (Scope::Start, "rerun", "cancel rerun continue dismiss"),
        (Scope::Operate, repairs, repairs),
        (
            Scope::Assistant,
            "answer reject rerun hand_back",
            "answer reject cancel rerun continue dismiss hand_back",
        ),
    ];
    for (scope, on_others, on_own) in cases {
        assert_eq!(allowed_actions(&[scope], "bob"), on_others, "{scope}");
        assert_eq!(allowed_actions(&[scope], "Alice"), on_own, "{scope}");
    }
}

#[test]
fn a_token_with_no_scope_may_only_read() {
    let permissions = alice_with(&[]);
    for word in Scope::WORDS {
        let scope = word.parse().unwrap();
        assert_eq!(permissions.has(scope), scope == Scope::Read, "{scope}");
    }
}

#[test]
fn each_operation_has_a_minimum_scope() {
    let cases = [
        (Operation::Read, Scope::Read),
        (Operation::StartRun, Scope::Start),
        (Operation::Ask, Scope::Ask),
        (Operation::ChangeRules, Scope::Decide),
        (Operation::EmitEvent, Scope::Start),
        (Operation::Act(Verb::Answer), Scope::Decide),
        (Operation::Act(Verb::Retry), Scope::Operate),
        (Operation::Act(Verb::Cancel), Scope::Read),
    ];
    for (operation, scope) in cases {
        assert_eq!(operation.minimum_scope(), scope, "{operation:?}");
    }
}

#[test]
fn an_assistant_is_known_by_its_token_or_by_saying_so() {
    let cases = [
        (Scope::Decide, false, Actor::Person),
        (Scope::Decide, true, Actor::Assistant),
        (Scope::Assistant, false, Actor::Assistant),
        (Scope::Assistant, true, Actor::Assistant),
    ];
    for (scope, declares, actor) in cases {
        assert_eq!(alice_with(&[scope]).actor(declares), actor, "{scope}");
    }
}

#[test]
fn offers_beyond_the_token_are_withheld_and_other_reasons_kept() {
    let offers = Offers::default()
        .offer(Verb::Answer)
        .offer(Verb::Cancel)
        .withhold(Verb::Extend, "it has no due time");
    let offers = alice_with(&[Scope::Decide]).restrict(offers, "bob");
    assert_eq!(offers.offered().collect::<Vec<_>>(), [Verb::Answer]);
    assert_eq!(
        offers.why_not(Verb::Cancel),
        Some("this token does not have the `operate` scope")
    );
    assert_eq!(offers.why_not(Verb::Extend), Some("it has no due time"));
}

#[test]
fn an_assistant_may_answer_only_what_it_is_offered() {
    let offered = Offers::default().offer(Verb::Answer);
    assert_eq!(check_assistant_may_answer(&offered), Ok(()));

    let withheld = Offers::default().withhold(Verb::Answer, "only people vote");
    let refusal = check_assistant_may_answer(&withheld).unwrap_err();
    assert_eq!(refusal.code, Code::NotAllowed);
    assert_eq!(refusal.message, "only people vote");
}

#[test]
fn an_assistant_may_start_only_files_in_the_project() {
    let cases = [
        (Some("/shop/flows/release.yaml"), true),
        (Some("/shop-secrets/release.yaml"), false),
        (Some("/release.yaml"), false),
        (None, false),
    ];
    for (resolved, allowed) in cases {
        let named = Path::new("release.yaml");
        let checked = check_assistant_may_start(Path::new("/shop"), named, resolved.map(Path::new));
        assert_eq!(checked.is_ok(), allowed, "{resolved:?}");
    }
}

#[test]
fn only_a_person_may_do_more_than_vote() {
    let allowed = |actor| {
        let mut verbs = Verb::WORDS.to_vec();
        verbs.retain(|verb| {
            check_actor(&Who::new("alice", actor), verb.parse().unwrap(), None).is_ok()
        });
        verbs
    };
    assert_eq!(allowed(Actor::Person), Verb::WORDS);
    assert_eq!(allowed(Actor::Assistant), ["answer", "reject"]);
    assert_eq!(allowed(Actor::Agent), ["answer", "reject"]);
}

#[test]
fn whoever_changes_a_reruns_params_becomes_one_of_its_authors() {
    let parent = RunRecord {
        authors: vec!["carol".into()],
        ..RunRecord::default()
    };
    let authors =
        |name, changed| authors_of_rerun(&parent, &Who::new(name, Actor::Person), changed);
    assert_eq!(authors("bob", false), ["carol"]);
    assert_eq!(authors("bob", true), ["carol", "bob"]);
    assert_eq!(authors("Carol", true), ["carol"]);
}

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;

const PEOPLE: &[&str] = &["ann", "bob", "cy", "dee", "eve"];
const SPELLINGS: &[&str] = &["ann", "Ann", "bob", " BOB ", "cy", "dee", "eve", "stranger"];
const ROLES: &[&str] = &["dev", "legal", "ops"];

prop_compose! {
    fn rules()(
        roles in subsequence(ROLES, 0..=3),
        members in prop::array::uniform3(subsequence(PEOPLE, 0..=4)),
        quorum in prop_oneof![Just(Quorum::All), Just(Quorum::Any), (1..4_usize).prop_map(Quorum::People)],
        min_distinct_approvers in 0..4_usize,
        exclude_author: bool,
        authors in subsequence(PEOPLE, 1..=2),
    ) -> Rules {
        let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect::<Vec<_>>();
        let policy = Policy { roles: owned(roles), quorum, min_distinct_approvers, exclude_author };
        Rules::new(&policy, &owned(ROLES.into()).into_iter().zip(members.map(owned)).collect(), &owned(authors))
    }
}

fn votes() -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(SPELLINGS), 0..7)
}

fn met(rules: &Rules, votes: &[&str]) -> bool {
    rules.standing(votes.iter().copied()).outstanding.is_empty()
}

/// The rules as the manual states them, over sets.
fn by_the_book(rules: &Rules, votes: &[&str]) -> bool {
    let policy = &rules.policy;
    let mut people: BTreeSet<_> = votes
        .iter()
        .map(|name| name.trim().to_lowercase())
        .collect();
    people.retain(|name| !(policy.exclude_author && rules.authors.contains(name)));
    people.retain(|name| {
        policy.roles.is_empty() || rules.members.values().any(|members| members.contains(name))
    });
    let quorum = match policy.quorum {
        Quorum::All => rules
            .members
            .values()
            .all(|members| members.iter().any(|name| people.contains(name))),
        Quorum::Any => true,
        Quorum::People(n) => people.len() >= n,
    };
    quorum && people.len() >= policy.min_distinct_approvers.max(1)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_policy_is_met_exactly_when_every_rule_is(rules in rules(), votes in votes()) {
        prop_assert_eq!(met(&rules, &votes), by_the_book(&rules, &votes));
        prop_assert!(!met(&rules, &[]));
    }

    #[test]
    fn order_repeats_and_barred_voters_change_nothing(rules in rules(), votes in votes()) {
        let plain = rules.standing(votes.iter().copied());
        let barred = SPELLINGS.iter().filter(|name| rules.why_no_vote(name).is_some());
        let noisy = rules.standing(barred.chain(votes.iter().rev()).chain(&votes).copied());
        prop_assert_eq!((plain.outstanding, plain.progress), (noisy.outstanding, noisy.progress));
    }

    #[test]
    fn another_vote_never_sets_a_gate_back(rules in rules(), votes in votes(), late in select(SPELLINGS)) {
        let left = |votes: &[&str]| Some(rules.standing(votes.iter().copied()).progress).map(|progress| progress.need - progress.have);
        prop_assert!(left(&[&votes[..], &[late]].concat()) <= left(&votes));
        prop_assert_eq!(left(&votes) == Some(0), met(&rules, &votes));
    }

    #[test]
    fn unmeetable_means_that_everyone_together_falls_short(rules in rules()) {
        prop_assert_eq!(rules.why_impossible().is_none(), rules.policy.roles.is_empty() || by_the_book(&rules, PEOPLE));
    }

    #[test]
    fn a_role_waits_only_for_those_who_can_still_sign(rules in rules(), votes in votes()) {
        for signoff in rules.standing(votes.iter().copied()).signoffs {
            let can_sign = |name: &&String| rules.why_no_vote(name).is_none() && !votes.iter().any(|vote| same_person(vote, name));
            prop_assert!(rules.members[&signoff.role].iter().filter(can_sign).eq(&signoff.waiting_for));
        }
    }
}

#[test]
fn a_blank_or_repeated_member_is_not_another_person() {
    let policy = Policy {
        roles: vec!["dev".into()],
        min_distinct_approvers: 2,
        ..Policy::default()
    };
    let roles = Roles::from([("dev".into(), ["ann", "", "Ann "].map(str::to_owned).into())]);
    assert!(
        Rules::new(&policy, &roles, &[])
            .why_impossible()
            .is_some_and(|why| why.contains("only ann may vote"))
    );
}

#[test]
fn a_policy_is_described_with_what_it_needs_before_anyone_has_voted() {
    let roles = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    let both = ["dev", "ops"];
    let table: [(&[&str], _, _, _, &[&str]); 6] = [
        (&[], Quorum::Any, 1, "anyone", &["1 more approver"]),
        (
            &[],
            Quorum::People(1),
            0,
            "any 1 person",
            &["1 more approver"],
        ),
        (
            &both,
            Quorum::People(2),
            1,
            "2 people from dev or ops",
            &["2 more approvers"],
        ),
        (&both, Quorum::Any, 1, "dev or ops", &["dev or ops"]),
        (&both, Quorum::All, 1, "dev and ops", &both),
        (
            &both,
            Quorum::All,
            3,
            "dev and ops, 3 different people",
            &["dev", "ops", "1 more approver"],
        ),
    ];
    for (names, quorum, min_distinct_approvers, description, outstanding) in table {
        let policy = Policy {
            roles: roles(names),
            quorum,
            min_distinct_approvers,
            exclude_author: false,
        };
        assert_eq!(policy.describe(), description);
        let rules = Rules::new(&policy, &Roles::new(), &[]);
        assert_eq!(rules.standing([]).outstanding, outstanding);
    }
}

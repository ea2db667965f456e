//! Completions, the manual page, and the workflows that the docs show.

use crate::support::Project;

#[test]
fn completions_and_manual_pages_know_the_commands() {
    let project = Project::new();
    for args in [&["completions", "bash"][..], &["completions", "Zsh"], &["completions", "fish"], &["man"]] {
        let ran = project.run(args);
        assert!(ran.status == 0 && ran.stdout.contains("repin") && ran.stdout.contains("store"), "{args:?}");
    }
    assert_eq!(project.run(&["man", "--dir", "man1"]).status, 0);
    assert!(project.read("man1/holdpoint-prune.1").contains(r"older\-than"));
}

//! Completions, the manual page, and the workflows that the docs show.

use crate::support::Project;

#[test]
fn completions_and_manual_pages_know_the_commands() {
    let project = Project::new();
    for args in [
        &["completions", "bash"][..],
        &["completions", "Zsh"],
        &["completions", "fish"],
        &["man"],
    ] {
        let ran = project.run(args);
        assert!(
            ran.status == 0 && ran.stdout.contains("repin") && ran.stdout.contains("store"),
            "{args:?}"
        );
    }
    assert_eq!(project.run(&["man", "--dir", "man1"]).status, 0);
    assert!(
        project
            .read("man1/holdpoint-prune.1")
            .contains(r"older\-than")
    );
}

#[test]
fn the_workflows_in_the_reference_pass_the_check() {
    let project = Project::new();
    let fenced = |page: &'static str, fence| {
        page.split(fence)
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
    };
    let (workflows, approvals) = (
        include_str!("../../../docs/workflows.md"),
        include_str!("../../../docs/approvals.md"),
    );
    project.write(
        "holdpoint.toml",
        fenced(approvals, "```toml").next().unwrap(),
    );
    let shown: Vec<_> = fenced(workflows, "```yaml")
        .chain(fenced(approvals, "```yaml"))
        .collect();
    assert!(!shown.is_empty());
    for workflow in shown {
        project.write("flow.yaml", workflow);
        let ran = project.run(&["check", "flow.yaml"]);
        assert_eq!(ran.status, 0, "{}", ran.stderr);
    }
}

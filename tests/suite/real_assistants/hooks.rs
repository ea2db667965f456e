//! Permission requests, through the settings that `holdpoint hook install` writes.

use serde_json::Value;

use super::{Assistant, Scene};
use crate::hooks::waiting;
use crate::support::{Project, eventually, gate_id, run_id, text};
use crate::team::rig::{Team, laptop};

with_each_assistant!(
    an_allowed_command_runs_and_a_rejected_one_does_not,
    an_edit_is_asked_about_again_once_its_file_has_changed,
    a_fault_runs_nothing,
    a_request_goes_with_its_assistant,
    a_build_machine_is_answered_from_a_laptop,
);

/// Starts a scene whose hooks are those that `hook install` gives with these flags.
fn installed(
    project: &Project,
    assistant: Assistant,
    scene: &str,
    flags: &[&str],
    options: &[(&str, &str)],
) -> Scene {
    let changed = project.json(&[&["hook", "install", assistant.name()], flags].concat());
    let settings = [("HOOKS_FROM", text(&changed["file"]))];
    Scene::start(project, assistant, scene, &[&settings, options].concat())
}

fn local(project: &Project, assistant: Assistant, scene: &str) -> Scene {
    installed(project, assistant, scene, &["--store", ".holdpoint"], &[])
}

fn requests<const N: usize>(scene: &mut Scene, project: &Project) -> [Value; N] {
    scene.until("its requests", |_| {
        project.json(&["gates"]).as_array()?.clone().try_into().ok()
    })
}

fn an_allowed_command_runs_and_a_rejected_one_does_not(assistant: Assistant) {
    let project = Project::new();
    let mut scene = local(&project, assistant, "two");
    let mut gates: [Value; 2] = requests(&mut scene, &project);
    gates.sort_by_key(|gate| text(&gate["title"]).to_owned());
    assert_eq!(gates[0]["title"], "echo ran > marker");
    eventually("the conversation", || {
        let said = project.run(&["transcript", run_id(&gates[0])]).stdout;
        (said.contains("Play the scene.") && said.contains("I will make the change now."))
            .then_some(())
    });
    project.json(&["approve", gate_id(&gates[0])]);
    project.json(&["reject", gate_id(&gates[1]), "-m", "One is enough."]);
    scene.finish();
    assert_eq!(
        [scene.read("work/marker"), scene.read("work/marker2")],
        ["ran\n", ""]
    );
    assert!(scene.told().contains("One is enough."));
}

fn an_edit_is_asked_about_again_once_its_file_has_changed(assistant: Assistant) {
    let project = Project::new();
    let mut scene = local(&project, assistant, "patch");
    let [first] = requests(&mut scene, &project);
    std::fs::write(scene.path("work/notes.txt"), "zero\none\ntwo\nthree\n").unwrap();
    // It may land before the hook notices the change, or be refused after. Neither lets the edit through.
    project.run(&["approve", gate_id(&first)]);
    let [second] = requests(&mut scene, &project);
    assert_ne!(gate_id(&second), gate_id(&first));
    let diff = project
        .run(&["artifact", text(&second["artifacts"][0]["ref"])])
        .stdout;
    assert!(
        diff.ends_with(" zero\n one\n-two\n+TWO\n three\n"),
        "{diff}"
    );
    assert!(!scene.read("work/notes.txt").contains("TWO"));
    project.json(&["approve", gate_id(&second)]);
    scene.finish();
    assert_eq!(scene.read("work/notes.txt"), "zero\none\nTWO\nthree\n");
}

/// Gemini's policy in these scenes allows the shell, so there only the hook stands in the way.
fn a_fault_runs_nothing(assistant: Assistant) {
    let project = Project::new();
    project.write("broken/store.sqlite", "not a database".repeat(100));
    let scene = installed(
        &project,
        assistant,
        "shell",
        &["--store", "broken"],
        &[("UI", "1")],
    );
    let own_prompt = match assistant {
        Assistant::Codex => "Would you like to run",
        Assistant::Gemini => "Allow execution",
    };
    eventually("the assistant's own prompt", || {
        scene.screen().find(own_prompt)
    });
    assert_eq!(scene.read("work/marker"), "");
}

fn a_request_goes_with_its_assistant(assistant: Assistant) {
    let project = Project::new();
    // The harness would end an orphaned hook, so it is told to wait.
    let mut scene = installed(
        &project,
        assistant,
        "shell",
        &["--store", ".holdpoint"],
        &[("LINGER", "100")],
    );
    let [gate] = requests(&mut scene, &project);
    scene.kill_assistant();
    let [] = waiting(&project);
    let withdrawal = &project.json(&["gate", gate_id(&gate)])["resolutions"][0];
    assert_eq!(withdrawal["actor"], "assistant", "{withdrawal}");
}

fn a_build_machine_is_answered_from_a_laptop(assistant: Assistant) {
    let team = Team::new();
    let machine = Project::new();
    machine.write("token", team.member("ci", "ask").token);
    let source = format!(
        "holdpoint={},token_file={}",
        team.url,
        machine.path("token").display()
    );
    let port = team.url.rsplit(':').next().unwrap();
    let flags = ["--source", &source, "--role", "security"];
    let mut scene = installed(&machine, assistant, "write", &flags, &[("SERVED", port)]);
    let dana = laptop(&team.url, &team.member("dana", "decide").token);
    let [gate] = requests(&mut scene, &dana);
    assert_eq!(gate["title"], "Write marker");
    dana.json(&["approve", gate_id(&gate)]);
    scene.finish();
    assert_eq!(scene.read("work/marker"), "ran\n");
}

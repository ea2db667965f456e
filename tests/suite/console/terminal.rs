use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::{APPROVAL, assert_restored, with_a_gate};
use crate::support::{Project, Terminal, eventually, gate_id};

fn signal(terminal: &Terminal, signal: Signal) {
    kill_process(
        Pid::from_raw(terminal.child.process_id().unwrap() as i32).unwrap(),
        signal,
    )
    .unwrap();
}

/// `sh`, with `$0` as holdpoint, in the project's folder and environment.
fn shell(project: &Project, flags: &str, script: &str) -> Command {
    let holdpoint = project.command(&[]);
    let mut shell = Command::new("/bin/sh");
    shell
        .args([flags, script])
        .arg(holdpoint.get_program())
        .current_dir(project.dir());
    shell.envs(
        holdpoint
            .get_envs()
            .map(|(name, value)| (name, value.unwrap())),
    );
    shell
}

#[test]
fn the_terminal_is_restored_on_each_signal() {
    for sent in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut terminal = with_a_gate(&Project::new());
        assert!(terminal.screen().alternate_screen() && terminal.screen().bracketed_paste());
        signal(&terminal, sent);
        terminal.exit_status();
        assert_restored(&terminal);
    }
}

#[test]
fn an_error_is_printed_on_a_sound_terminal() {
    let project = Project::new();
    project.write_config("config.toml", "theme = 'drak'");
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    assert_eq!(terminal.exit_status(), 1);
    terminal.shows("did you mean `dark`?");
    assert_restored(&terminal);
}

#[test]
fn it_exits_when_the_terminal_closes_with_no_signal() {
    let pty = portable_pty::native_pty_system()
        .openpty(portable_pty::PtySize::default())
        .unwrap();
    // Not its controlling terminal, so closing it sends no SIGHUP.
    let side = || {
        std::fs::File::options()
            .read(true)
            .write(true)
            .open(pty.master.tty_name().unwrap())
            .unwrap()
    };
    let project = Project::new();
    let mut console = crate::support::Background(Some(
        project
            .command(&[])
            .stdin(side())
            .stdout(side())
            .spawn()
            .unwrap(),
    ));
    let mut screen = pty.master.try_clone_reader().unwrap();
    std::io::Read::read_exact(&mut screen, &mut [0; 200]).unwrap();
    drop((screen, pty));
    assert!(
        eventually("it to exit", || console
            .0
            .as_mut()
            .unwrap()
            .try_wait()
            .unwrap())
        .code()
        .is_some()
    );
}

#[test]
fn ctrl_z_gives_the_terminal_back_and_fg_repaints() {
    let project = Project::new();
    project.start(APPROVAL);
    let mut terminal = Terminal::running(
        &shell(&project, "-mc", r#""$0"; echo stopped; read -r line; fg"#),
        80,
        24,
    );
    terminal.shows("looks small");
    terminal.press("adraft\x1a");
    terminal.shows("stopped");
    assert_restored(&terminal);
    terminal.press("\r");
    terminal.shows("comment   draft");
}

#[test]
fn a_bracketed_paste_goes_into_a_field_or_nowhere() {
    let project = Project::new();
    let mut terminal = with_a_gate(&project);
    terminal.press("\x1b[200~a\r\x1b[201~");
    terminal.shows("Pasted text goes only into a field.");
    terminal.press("a\x1b[200~one\rtwo\r\x1b[201~!");
    terminal.shows("two");
    assert_eq!(project.json(&["gates"]).as_array().unwrap().len(), 1);
}

#[test]
fn the_editor_gets_every_key_and_a_failure_keeps_the_draft() {
    let project = Project::new().with_env("EDITOR", "sh edit.sh");
    project.write(
        "edit.sh",
        r#"echo editing; read -r line; [ "$line" != fail ] && printf '%s\n' "$line" >> "$1""#,
    );
    let mut terminal = with_a_gate(&project);
    terminal.press("aok:\x05");
    terminal.shows("editing");
    terminal.press("every single key q a x\r");
    terminal.shows("comment   ok:every single key q a x");
    terminal.press("\x05");
    terminal.until(|screen| !screen.alternate_screen());
    terminal.press("fail\r");
    terminal.shows("`sh edit.sh` failed");
    terminal.shows("comment   ok:every single key q a x");
}

#[test]
fn an_artifact_reaches_the_clipboard_the_pager_and_a_file_and_no_escape_gets_out() {
    let project = Project::new().with_env("PAGER", "cat >paged");
    project.write("plan.txt", "hi\x1b]0;owned\x07");
    project.start("steps: [{id: a, gate: approval, title: \"t\\e[9m\", artifacts: [plan.txt]}]");
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    terminal.shows("sha256");
    terminal.press("\r]");
    terminal.shows("hi␛]0;owned␇");
    terminal.press("yS\r");
    terminal.shows("File exists");
    terminal.press("S2\ro");
    eventually("the pager", || {
        (project.read("paged") == "hi␛]0;owned␇").then_some(())
    });
    eventually("the copy", || {
        (project.read("plan.txt2") == project.read("plan.txt")).then_some(())
    });
    let output = terminal.output();
    assert!(output.contains("\x1b]52;c;aGkbXTA7b3duZWQH"));
    assert!(!output.contains("\x1b]0;owned") && !output.contains("\x1b[9m"));
}

#[test]
fn nothing_is_written_unless_something_visible_changed() {
    let project = Project::new();
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    project.start("steps: [{id: a, pure: 'true'}]");
    terminal.shows("holdpoint demo");
    terminal.press("\x1b[200~x\x1b[201~");
    terminal.shows("Pasted text goes only into a field.");
    terminal.press("z");
    terminal.shows("? help");
    let settled = eventually("the frame to end", || {
        Some(terminal.output()).filter(|output| output.ends_with("\x1b[0m"))
    });
    // Commits, a second of the clock and unbound keys: none of them shows in an empty inbox.
    project.start("steps: [{id: a, pure: sleep 1.5}]");
    terminal.press("zzq");
    terminal.exit_status();
    assert_restored(&terminal);
    assert!(
        terminal.output()[settled.len()..].starts_with("\x1b[?1006l"),
        "{:?}",
        &terminal.output()[settled.len()..]
    );
}

#[test]
fn the_default_look_asks_the_terminal_nothing_and_no_color_uses_none() {
    let project = Project::new();
    let output = with_a_gate(&project).output();
    assert!(output.contains("\x1b[38;5;4") && !output.contains("\x1b[38;2;"));
    assert!(
        !output.contains("\x1b]11;?") && !output.contains("\x1b[6n") && !output.contains("\x1b[c")
    );

    project.write_config("themes/mine.toml", "[styles]\nfocus = '#010203'");
    project.write_config("config.toml", "theme = 'mine'");
    assert!(with_a_gate(&project).output().contains("38;2;1;2;3"));
    let plain = with_a_gate(&project.with_env("NO_COLOR", "1"));
    assert!(!plain.output().contains("38;") && !plain.output().contains("48;"));
    plain.shows("▌ approval");
}

#[test]
fn a_saved_filter_lands_in_the_config_beside_the_users_comments() {
    let project = Project::new();
    project.write_config("config.toml", "# mine\nmouse = false\n");
    let mut terminal = with_a_gate(&project);
    assert_eq!(
        terminal.screen().mouse_protocol_mode(),
        vt100::MouseProtocolMode::None
    );
    terminal.press("/kind:approval\rFsign\r");
    terminal.shows("Saved the filter");
    let config = std::fs::read_to_string(project.config_path("config.toml")).unwrap();
    assert_eq!(
        config,
        "# mine\nmouse = false\n\n[filters]\nsign = \"kind:approval\"\n"
    );
}

#[test]
fn every_key_of_a_long_burst_is_acted_on_with_no_further_key() {
    let project = Project::new();
    let mut terminal = with_a_gate(&project);
    terminal.press(&format!("{}a\r", "\x1b[<65;70;19M".repeat(100)));
    eventually("the step", || {
        (project.read("log") == "shipped\n").then_some(())
    });
    terminal.shows("Approved");
    terminal.press(&format!("{}q", "j".repeat(1_100)));
    assert_eq!(terminal.exit_status(), 0);
}

#[test]
fn inside_tmux_it_copies_through_tmux_and_wraps_its_notifications() {
    let project = Project::new();
    project.write(
        "bin/tmux",
        "#!/bin/sh\n{ echo \"$@\"; cat; echo; } > draft; mv draft copied",
    );
    project.shell("chmod +x bin/tmux");
    project.write_config("config.toml", "[notify]\ndesktop = true");
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let project = project
        .with_env("PATH", &path)
        .with_env("TMUX", "socket,1,0");
    let mut terminal = with_a_gate(&project);
    let gate = project.json(&["gates"])[0].take();
    terminal.press("y");
    let copied = eventually("the copy", || {
        Some(project.read("copied")).filter(|text| !text.is_empty())
    });
    assert_eq!(copied, format!("load-buffer -w -\n{}\n", gate_id(&gate)));
    eventually("a notification", || {
        project.start(APPROVAL);
        terminal
            .output()
            .contains("\x1bPtmux;\x1b\x1b]9;Waiting for you")
            .then_some(())
    });
}

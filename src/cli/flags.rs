//! The flags that every command takes. Their comments are the text of `--help`.

use std::ffi::OsString;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalFlags {
    /// Print JSON, errors included
    #[arg(long, global = true)]
    pub json: bool,
    /// The store's folder [default: the nearest .holdpoint, looking upward]
    #[arg(
        long,
        global = true,
        env = "HOLDPOINT_STORE",
        hide_env_values = true,
        value_name = "DIR"
    )]
    pub store: Option<OsString>,
    /// The name to act under [default: the OS user]
    #[arg(
        // With the usual id, any command's own `name` argument would share this one's value.
        id = "as",
        long = "as",
        global = true,
        env = "HOLDPOINT_USER",
        hide_env_values = true,
        value_name = "NAME"
    )]
    pub name: Option<String>,
    /// Change nothing, not even by ticking the clock
    #[arg(long, global = true)]
    pub read_only: bool,
    /// Use only these: a configured NAME, `local`, or KIND=URL[,token_env=VAR][,key=value]
    #[arg(
        long = "source",
        global = true,
        env = "HOLDPOINT_SOURCE",
        hide_env_values = true,
        value_name = "SOURCE"
    )]
    pub sources: Vec<String>,
    /// Return at once, without waiting for a moved run to stop
    #[arg(long, global = true)]
    pub detach: bool,
}

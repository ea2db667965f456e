//! `holdpoint audit`.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{audit_csv, output};
use crate::model::audit::{Break, Verifier};
use crate::model::{AuditQuery, Result, Time, text, time};
use crate::source::{Source, Sources};

#[derive(clap::Args)]
pub struct Args {
    /// Only this run's
    run: Option<String>,
    /// Also those of its earlier and later attempts
    #[arg(long, requires = "run")]
    chain: bool,
    /// Only from this date or time on, or from this long ago, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| parse_moment(text, false))]
    since: Option<Time>,
    /// Only up to this time, or to the end of this date
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| parse_moment(text, true))]
    until: Option<Time>,
    /// Only what this person did
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Only this workflow's
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// Check that no line was changed, removed or reordered, and print the latest hash
    #[arg(long, conflicts_with_all = ["run", "since", "until", "by", "workflow", "format"])]
    verify: bool,
    /// Also check that this hash, kept from earlier, is still in the chain
    #[arg(long, value_name = "HASH", requires = "verify")]
    head: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "jsonl")]
    Json,
    Csv,
}

/// A time with no zone is in the user's own, since it only chooses what to print.
fn parse_moment(text: &str, is_end: bool) -> Result<Time, String> {
    let zoned = text.parse::<Time>();
    if zoned.is_ok() {
        return zoned;
    }
    if let Ok(ago) = time::parse_duration(text) {
        return Ok(Time::now().minus(ago));
    }
    let zone = TimeZone::system();
    let civil = text
        .trim()
        .replace('/', "-")
        .parse::<jiff::civil::DateTime>();
    let Ok(moment) = civil.and_then(|civil| zone.to_timestamp(civil)) else {
        return Err("write a date such as 2027-01-31, a time such as 2027-01-31T17:00Z, or an age such as 7d".into());
    };
    let moment = Time::from(moment);
    let is_whole_day = !text.trim().contains(['T', 't', ' ']);
    Ok(if is_end && is_whole_day {
        moment.end_of_day(&zone)
    } else {
        moment
    })
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    if args.verify {
        return verify(context, args.head).await;
    }
    let query = AuditQuery {
        since: args.since,
        until: args.until,
        by: args.by,
        workflow: args.workflow,
        ..AuditQuery::default()
    };
    let print = |line: Value| match args.format {
        Format::Json => output::json(&line),
        Format::Csv => output::raw(&audit_csv::row(line)),
    };
    if args.format == Format::Csv {
        output::raw(&audit_csv::header());
    }
    match args.run {
        Some(prefix) => lines_of_run(&sources, &prefix, args.chain, query)
            .await?
            .into_iter()
            .for_each(print),
        None => for_each_line(context.destination()?.as_ref(), query, print).await?,
    }
    Ok(Exit::Done)
}

async fn lines_of_run(
    sources: &Sources,
    prefix: &str,
    all_attempts: bool,
    query: AuditQuery,
) -> Result<Vec<Value>> {
    let (source, id) = sources.find_run(prefix).await?;
    let runs = if all_attempts {
        let attempts = source.attempts(&id).await?.into_iter();
        attempts.map(|attempt| attempt.run.run_id).collect()
    } else {
        vec![id]
    };
    let mut lines = Vec::new();
    for run in runs {
        let query = AuditQuery {
            run: Some(run),
            ..query.clone()
        };
        for_each_line(source, query, |line| lines.push(line)).await?;
    }
    lines.sort_by_key(seq);
    Ok(lines)
}

/// Reads the audit a page at a time, oldest first.
async fn for_each_line(
    source: &dyn Source,
    mut query: AuditQuery,
    mut visit: impl FnMut(Value),
) -> Result<()> {
    loop {
        let page = source.audit(&query).await?;
        query.after = page.last().and_then(seq);
        page.into_iter().for_each(&mut visit);
        if query.after.is_none() {
            return Ok(());
        }
    }
}

fn seq(line: &Value) -> Option<i64> {
    line["seq"].as_i64()
}

async fn verify(context: &Context, kept_head: Option<String>) -> Result<Exit> {
    let source = context.destination()?;
    let mut verifier = Verifier::default();
    let mut unseen_head = kept_head.map(|head| head.trim().to_lowercase());
    let broken = read_chain(source.as_ref(), &mut verifier, &mut unseen_head)
        .await?
        .err();
    let problem = match (&broken, unseen_head) {
        (Some(Break { seq, why }), _) => Some(format!("Line {seq} {why}.")),
        (None, Some(head)) => Some(format!(
            "No line has the hash {head}, so the chain has been cut short or rewritten since, or is another store's."
        )),
        (None, None) => None,
    };
    if context.flags.json {
        let mut report = json!(verifier);
        report["ok"] = problem.is_none().into();
        report["seq"] = broken.map(|broken| broken.seq).into();
        report["problem"] = problem.clone().into();
        output::json(&report);
    } else {
        output::line(&problem.clone().unwrap_or_else(|| describe(&verifier)));
    }
    Ok(Exit::failed_if(problem.is_some()))
}

/// Clears `unseen_head` once a link has that hash.
async fn read_chain(
    source: &dyn Source,
    verifier: &mut Verifier,
    unseen_head: &mut Option<String>,
) -> Result<Result<(), Break>> {
    let mut after = i64::MIN;
    loop {
        let page = source.audit_links(after).await?;
        let Some(last) = page.last() else {
            return Ok(verifier.finish());
        };
        after = last.seq;
        for link in page {
            unseen_head.take_if(|head| Some(&*head) == link.hash.as_ref());
            if let Err(broken) = verifier.read(link) {
                return Ok(Err(broken));
            }
        }
    }
}

fn describe(verifier: &Verifier) -> String {
    let lines = |count| text::count(count as usize, "line");
    let mut report = format!("The chain holds over {}.", lines(verifier.lines));
    if verifier.pruned > 0 {
        report += &format!(" Pruning has removed {}.", lines(verifier.pruned));
    }
    if verifier.unchained > 0 {
        report += &format!(
            " It does not cover {} from before it began.",
            lines(verifier.unchained)
        );
    }
    match &verifier.head {
        Some(head) => format!("{report}\nhead {head}"),
        None => report,
    }
}

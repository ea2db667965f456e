//! Answering, cancelling, retrying and re-running. Airflow checks little, so each is checked here.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::api::Api;
use super::gate::{NOTE_BYTES, Question};
use super::run::{self, LINEAGE, path_of};
use crate::model::{Code, Decision, Refusal, Result, Run, RunStatus, Vote, limits, text};
use crate::outside::contract::{APPLIED, Choice, GateReading, Rerun, RunReading, moved_on};
use crate::outside::json::Lenient;
use crate::outside::messages::with_comment;
use crate::store::new_id;

/// How long another's answer, sent at the same moment, is given to land before ours is read back.
const RIVAL_WAIT: Duration = Duration::from_millis(300);

pub async fn decide(
    api: &Api,
    reading: GateReading<Question>,
    choice: Choice,
    vote: Vote,
) -> Result<Run> {
    let GateReading {
        gate,
        state: question,
        ..
    } = reading;
    let body = question.answer(&gate, choice, vote.value)?;
    let index = question.task()["map_index"].to_string();
    let task = [
        &path_of(&gate.run_id)?[..],
        &["taskInstances", question.task()["task_id"].text(), &index],
    ]
    .concat();
    let path = [&task[..], &["hitlDetails"]].concat();
    let sent = match api.write(Method::PATCH, &path, &body).await {
        Ok(reply) if reply.status == StatusCode::CONFLICT => Err(Refusal::stale_gate(
            "this gate has just been answered, or has timed out",
            &gate.run_id,
        )),
        reply => reply.and_then(|reply| reply.confirmed::<Value>()),
    };
    if let Err(refusal) = &sent
        && refusal.code != Code::Unconfirmed
    {
        return Err(refusal.clone());
    }
    // Two answers at one moment are both accepted, and one replaces the other. Reading the gate back
    // also settles a reply that was lost.
    tokio::time::sleep(RIVAL_WAIT).await;
    let mut answered_at = sent
        .as_ref()
        .ok()
        .and_then(|reply| reply["responded_at"].time());
    match api.get(&path, &[]).await.map(Question) {
        Ok(now) if now.is_answered() && now.task()["id"] == question.task()["id"] => {
            let me = sent
                .as_ref()
                .ok()
                .and_then(|reply| reply["responded_by"]["id"].string());
            let is_mine = now.0["responded_by_user"]["id"].string() == me.or(api.user_id().await?);
            if !is_mine
                || ["chosen_options", "params_input"]
                    .iter()
                    .any(|key| now.0[key] != body[key])
            {
                let kept = now
                    .resolution()
                    .map(|kept| kept.describe())
                    .unwrap_or_default();
                let message = format!(
                    "another answer came at the same moment, and Airflow kept that one: {kept}"
                );
                return Err(Refusal::stale_gate(message, &gate.run_id));
            }
            answered_at = now.0["responded_at"].time();
        }
        _ => drop(sent?),
    }
    let mut run = Run {
        run_id: gate.run_id.clone(),
        workflow: gate.workflow.clone(),
        ..Run::default()
    };
    // An answer has no field for a comment. The answer stands whatever becomes of the note.
    if let Some(comment) = vote.comment {
        let note = question.note_with(&comment, answered_at.unwrap_or_default());
        let noted = api
            .write(Method::PATCH, &task, &json!({"note": note}))
            .await;
        if let Err(refusal) = noted.and_then(|reply| reply.json::<Value>()) {
            run.notes.push(format!(
                "{APPLIED}, but its comment was not saved: {refusal}"
            ));
        }
    }
    Ok(moved_on(run, RunStatus::Running))
}

pub async fn cancel(
    api: &Api,
    reading: RunReading<Value>,
    user: &str,
    comment: Option<String>,
) -> Result<Run> {
    let who = with_comment(user, comment.as_deref().map(text::one_line).as_deref());
    let line = format!("{}{who}", run::cancel_label(&reading.state));
    let line = text::head(&line, NOTE_BYTES - 1);
    let note = format!(
        "{}\n{line}",
        text::head(reading.state["note"].text(), NOTE_BYTES - 1 - line.len())
    );
    let body = json!({"state": "failed", "note": note.trim_start()});
    api.write(Method::PATCH, &path_of(&reading.run.run_id)?, &body)
        .await?
        .confirmed::<Value>()?;
    Ok(moved_on(reading.run, RunStatus::Cancelled))
}

/// Clears the failed tasks and what they held up, so that those run again in place.
pub async fn retry(api: &Api, reading: RunReading<Value>) -> Result<Run> {
    let [_, dag, _, id] = path_of(&reading.run.run_id)?;
    let body =
        json!({"dag_run_id": id, "only_failed": true, "reset_dag_runs": true, "dry_run": false});
    api.write(Method::POST, &["dags", dag, "clearTaskInstances"], &body)
        .await?
        .confirmed::<Value>()?;
    Ok(moved_on(reading.run, RunStatus::Running))
}

pub async fn rerun(api: &Api, parent: Run, rerun: Rerun) -> Result<Run> {
    let mut conf = rerun.params.unwrap_or(parent.params.into_value());
    limits::check_value("the params", &conf)?;
    if !conf.is_object() {
        let hint = "Give an object, or leave the params out to use the parent's.";
        return Err(Refusal::new(
            Code::InvalidParams,
            "a DAG run's conf has to be an object",
            hint,
        ));
    }
    let mut votes = parent.decisions.iter().map(|decided| &decided.resolution);
    let rejection = votes.rfind(|vote| vote.decision == Decision::Reject);
    let critique = rerun
        .critique
        .or(rejection.and_then(|vote| vote.comment.clone()));
    let attempt = parent.attempt.saturating_add(1);
    conf[LINEAGE] =
        json!({"parent_job_id": parent.run_id, "attempt": attempt, "critique": critique});
    let id = format!("{}{attempt}-{}", run::RERUN, text::head(&new_id()?, 6));
    let body = json!({"dag_run_id": id, "logical_date": null, "conf": conf});
    let reply = api
        .write(Method::POST, &["dags", &parent.workflow, "dagRuns"], &body)
        .await?;
    if reply.status == StatusCode::BAD_REQUEST {
        let message = format!(
            "Airflow refused: {}",
            text::plain(&reply.error_body()["detail"])
        );
        return Err(Refusal::new(
            Code::InvalidParams,
            message,
            "Nothing was started. Correct the params.",
        ));
    }
    Ok(run::run(&reply.confirmed()?, &[], None, None))
}

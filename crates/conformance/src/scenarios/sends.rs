//! Every `send` gets its result.

use jiff::{SignedDuration, Timestamp};
use switchyard_model::{Priority, Trail};
use switchyard_plugin_protocol::{Attachment, DeliveryResult, Location, NodeFrame, Outbound, Part, SendDirect};
use uuid::Uuid;

use super::Outcome;
use crate::{
    topic::{fail, quoted, skip},
    trial::Trial,
};

/// Each is a real transmission, perhaps over a radio.
const BURST: u32 = 4;

fn why(result: &DeliveryResult) -> String {
    result.detail.as_deref().or(result.reason.as_deref()).map_or_else(|| "no detail".to_owned(), quoted)
}

/// A backend may be away, so a plain message need not be delivered. If it was, a legal one like it must be too.
fn judge(trial: &Trial, result: &DeliveryResult, what: &str) -> Outcome {
    match result.delivered {
        true => Ok(format!("it delivered {what}")),
        false if trial.delivers => fail(format!("it delivered a plain message, but not {what} ({})", why(result))),
        false => Ok(format!("it answered {what}, as not delivered ({})", why(result))),
    }
}

async fn deliver(trial: &mut Trial<'_>, message: Outbound, what: &str) -> Outcome {
    let result = trial.exchange(message, what).await?;
    judge(trial, &result, what)
}

pub(super) async fn send(trial: &mut Trial<'_>) -> Outcome {
    let message = trial.message();
    let result = trial.exchange(message, "a message").await?;
    trial.delivers = result.delivered;
    judge(trial, &result, "a message")
}

pub(super) async fn burst(trial: &mut Trial<'_>) -> Outcome {
    let count = trial.talk.hello.window.map_or(BURST, |window| window.min(BURST));
    let mut corrs = Vec::new();
    for index in 0..count {
        let message = trial.message();
        // A float cannot hold this number, and the set of types is open.
        let unusual = Outbound { corr: (message.corr << 1) | (1 << 62) | 1, kind: "x-test".into(), ..message.clone() };
        corrs.push(trial.send(if index == 0 { unusual } else { message })?);
    }
    for (index, corr) in corrs.into_iter().enumerate() {
        let what =
            if index == 0 { "a send with a 63-bit `corr` and an unknown `kind`" } else { "a send behind another" };
        trial.settle(corr, what).await?;
    }
    Ok(format!("it answered {count} send(s) that were open at once"))
}

pub(super) async fn max_payload(trial: &mut Trial<'_>) -> Outcome {
    if trial.talk.capabilities.max_payload.is_none() {
        return skip("it declares no `max_payload`");
    }
    let (mut message, bytes) = (trial.message(), trial.max_payload());
    message.body += &".".repeat(bytes.saturating_sub(message.body.len()));
    deliver(trial, message, &format!("a body of {bytes} bytes")).await
}

pub(super) async fn attachments(trial: &mut Trial<'_>) -> Outcome {
    if !trial.talk.capabilities.attachments {
        return skip("it does not declare `attachments`");
    }
    let data = (0..=u8::MAX).collect();
    let file = Attachment { filename: "test.bin".into(), mime: "application/octet-stream".into(), data };
    let message = Outbound { attachments: vec![file], ..trial.message() };
    deliver(trial, message, "a message with an attachment").await
}

pub(super) async fn direct(trial: &mut Trial<'_>) -> Outcome {
    if !trial.talk.capabilities.direct_messages {
        return skip("it does not declare `direct_messages`");
    }
    let Some(native_ref) = trial.options.person.clone() else {
        return skip("pass --person to say who may be sent a direct message");
    };
    let (Outbound { corr, body, .. }, what) = (trial.message(), "a direct message");
    trial.talk.results.insert(corr, None);
    trial.link.write(NodeFrame::SendDirect(SendDirect { corr, native_ref, body }))?;
    let result = trial.settle(corr, what).await?;
    judge(trial, &result, what)
}

pub(super) async fn unknown_keys(trial: &mut Trial<'_>) -> Outcome {
    let (message, what) = (trial.message(), "a send with a key from a later version");
    let corr = message.corr;
    trial.talk.results.insert(corr, None);
    trial.link.write_altered(&NodeFrame::Send(Box::new(message)), "from_a_later_version", "ignore this")?;
    let result = trial.settle(corr, what).await?;
    judge(trial, &result, what)
}

/// A router that dies before it commits a result sends the message again.
pub(super) async fn repeat(trial: &mut Trial<'_>) -> Outcome {
    let message = trial.message();
    let corr = trial.send(message.clone())?;
    let first = trial.result(corr, "a message").await?;
    let second = trial.exchange(message, "a repeated send").await?;
    if !first.delivered {
        Ok("it answered a repeated send".to_owned())
    } else if !second.delivered {
        fail(format!("it delivered a message, and answered its repeat as not delivered ({})", why(&second)))
    } else if first.native_id != second.native_id {
        fail("a repeated send got another `native_id`, so it went out twice; keep each result until `settled`")
    } else {
        Ok("a repeated send got the same result".to_owned())
    }
}

pub(super) async fn envelope(trial: &mut Trial<'_>) -> Outcome {
    let hour = SignedDuration::from_hours(1);
    let full = Outbound {
        reply_to: Some(Uuid::now_v7().to_string()),
        priority: Some(Priority::Bulk.to_string()),
        expires_at: Timestamp::now().checked_add(hour).ok(),
        trail: Some(Trail::default().to_string()),
        native: [("rssi".to_owned(), (-90).into())].into(),
        created_at: Some(Timestamp::now()),
        location: trial.talk.capabilities.location.then_some(Location {
            latitude: 0.5,
            longitude: -0.5,
            altitude: None,
        }),
        ..trial.message()
    };
    let seen = deliver(trial, full, "a whole envelope").await?;
    let expired = Outbound { expires_at: Timestamp::now().checked_sub(hour).ok(), ..trial.message() };
    if trial.exchange(expired, "an expired message").await?.delivered {
        return fail("it delivered a message an hour after its `expires_at`");
    }
    Ok(format!("{seen}, and held back an expired one"))
}

/// They share a `message_id`, and come together whatever the window.
pub(super) async fn parts(trial: &mut Trial<'_>) -> Outcome {
    let whole = trial.message();
    let mut corrs = Vec::new();
    for number in 1..=2 {
        let corr = (whole.corr & ((1 << 48) - 1)) + (i64::from(number) << 48);
        let (part, body) = (Some(Part { number, of: 2 }), trial.message().body);
        corrs.push(trial.send(Outbound { corr, body, part, ..whole.clone() })?);
    }
    let mut native_ids = Vec::new();
    for corr in corrs {
        let result = trial.settle(corr, "a part of a split text").await?;
        judge(trial, &result, "a part of a split text")?;
        native_ids.extend(result.native_id);
    }
    if matches!(&native_ids[..], [first, second] if first == second) {
        return fail("two parts got the same `native_id`, so one never went out; tell sends apart by `corr`");
    }
    Ok("it answered each of two parts".to_owned())
}

pub(super) async fn replies(trial: &mut Trial<'_>) -> Outcome {
    let capabilities = trial.talk.capabilities;
    if !capabilities.replies && !capabilities.reactions {
        return skip("it declares neither `replies` nor `reactions`");
    }
    let subject = trial.message();
    let reply_to = subject.message_id.clone();
    let Some(native_id) = trial.exchange(subject, "a message").await?.native_id else {
        return skip("its result had no `native_id` to reply to");
    };
    let mut seen = Vec::new();
    let answer = |message| Outbound { reply_to: reply_to.clone(), reply_to_native: Some(native_id.clone()), ..message };
    if capabilities.replies {
        let reply = answer(trial.message());
        seen.push(deliver(trial, reply, "a reply").await?);
    }
    if capabilities.reactions {
        let reaction = answer(Outbound { kind: "reaction".into(), body: "👍".into(), ..trial.message() });
        seen.push(deliver(trial, reaction, "a reaction").await?);
    }
    Ok(seen.join("; "))
}

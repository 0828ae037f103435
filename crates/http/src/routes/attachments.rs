//! Attachments as streams, so that neither end holds a whole file, or its base64, in memory.

use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header},
    response::IntoResponse,
};
use futures_util::stream;
use switchyard_api::Uploaded;

use super::Context;
use crate::{
    extract::{Incoming, NoQuery, Path},
    problem::Result,
};

const OCTETS: &str = "application/octet-stream";

/// Stores a file, for a message to name within the hour.
#[utoipa::path(
    post, path = "/v1/attachments", tag = "messages",
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = CREATED, description = "It is on disk", body = Uploaded)),
)]
pub(super) async fn upload_attachment(
    State(context): State<Context>,
    _: NoQuery,
    request: Request,
) -> Result<impl IntoResponse> {
    let mut body = Incoming::new(request, context.engine.max_upload_bytes() as usize)?;
    let mut upload = context.engine.begin_upload();
    while let Some(bytes) = body.next().await? {
        upload.write(&bytes).await?;
    }
    Ok((StatusCode::CREATED, Json(upload.finish().await?)))
}

/// The content of an attachment.
#[utoipa::path(
    get, path = "/v1/attachments/{id}", tag = "messages",
    params(("id" = String, Path, description = "From a delivery, or from an upload")),
    responses((status = OK, description = "Its bytes", body = Vec<u8>, content_type = "application/octet-stream")),
)]
pub(super) async fn download_attachment(
    State(context): State<Context>,
    Path(id): Path<String>,
) -> Result<impl IntoResponse> {
    let download = context.engine.begin_download(&id).await?;
    // A stranger's file is never served as what its sender says that it is.
    let headers = [(header::CONTENT_TYPE, OCTETS.to_owned()), (header::CONTENT_LENGTH, download.size.to_string())];
    let chunks = stream::unfold(download, async |mut download| Some((download.next().await?, download)));
    Ok((headers, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], Body::from_stream(chunks)))
}

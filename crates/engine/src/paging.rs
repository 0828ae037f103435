//! Lists that come a page at a time.

/// Cuts `rows` to a page, and gives the cursor of its last row if another page follows. Read one row more than `limit`.
pub(crate) fn page<T, C>(mut rows: Vec<T>, limit: usize, cursor: impl FnOnce(&T) -> C) -> (Vec<T>, Option<C>) {
    let has_more = rows.len() > limit;
    rows.truncate(limit);
    let next = rows.last().filter(|_| has_more).map(cursor);
    (rows, next)
}

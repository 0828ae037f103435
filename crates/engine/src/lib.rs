//! Accepts, commits, conveys and delivers messages.
